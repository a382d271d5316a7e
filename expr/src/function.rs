//! The table of scalar functions and operators.
//!
//! A signature, such as `+(int4,int4)`, names exactly one entry, and is all that a stored plan
//! keeps of it.

use std::fmt;
use std::sync::LazyLock;

use freshet_types::{DataType, Result, error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::kernel::{Kernel, RowFunction, rowwise};
pub(crate) use crate::polymorphic::Parameter;
use crate::set::SetDefinition;
use crate::{Expr, quantified, scalar};

/// One overload of a scalar function or operator.
#[derive(Clone, Copy)]
pub struct Function(pub(crate) &'static Definition);

/// How a call is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Function,
    /// Before one operand or between two.
    Operator,
    Postfix,
    /// Displayed as a function, but users cannot call it by name.
    Internal,
}

/// A faster kernel for one call, which has done the work on its constant arguments beforehand.
pub(crate) struct Specialized {
    pub kernel: Box<dyn Kernel>,
    /// The positions of the arguments that it is still to be given.
    pub arguments: Vec<usize>,
}

type Specializer = fn(&[Expr]) -> Option<Specialized>;

/// Refuses types of arguments that the parameters alone would allow.
type Requirement = fn(&[DataType]) -> Result<()>;

/// Writes a call in terms of others, where the form of its arguments decides its type.
type Expansion = fn(&[Expr]) -> Option<Result<Expr>>;

/// An entry of the table. It starts out strict, immutable, able to fail and blind to the zone.
pub(crate) struct Definition {
    pub name: &'static str,
    pub subject: &'static str,
    pub syntax: Syntax,
    pub parameters: Vec<Parameter>,
    pub result: Parameter,
    pub kernel: Box<dyn Kernel>,
    pub specializer: Option<Specializer>,
    pub requirement: Option<Requirement>,
    pub expansion: Option<Expansion>,
    /// Its two arrays may differ in dimensions, since it reads only their innermost elements.
    pub ignores_dimensions: bool,
    /// The last parameter may be repeated.
    pub variadic: bool,
    /// A NULL argument gives NULL, without a call.
    pub strict: bool,
    pub volatile: bool,
    pub can_fail: bool,
    pub zoned: bool,
    pub needs_environment: bool,
}

impl Definition {
    /// A name that does not begin with a lower-case letter is an operator's.
    pub(crate) fn new(
        name: &'static str,
        parameters: Vec<Parameter>,
        result: Parameter,
        kernel: Box<dyn Kernel>,
    ) -> Definition {
        let is_word = name.starts_with(|first: char| first.is_ascii_lowercase());
        Definition {
            name,
            subject: "",
            syntax: if is_word { Syntax::Function } else { Syntax::Operator },
            parameters,
            result,
            kernel,
            specializer: None,
            requirement: None,
            expansion: None,
            ignores_dimensions: false,
            variadic: false,
            strict: true,
            volatile: false,
            can_fail: true,
            zoned: false,
            needs_environment: false,
        }
    }

    pub(crate) fn requires(&mut self, requirement: Requirement) -> &mut Self {
        self.requirement = Some(requirement);
        self
    }

    pub(crate) fn expands(&mut self, expansion: Expansion) -> &mut Self {
        self.expansion = Some(expansion);
        self
    }

    pub(crate) fn ignores_dimensions(&mut self) -> &mut Self {
        self.ignores_dimensions = true;
        self
    }

    /// It compares its first argument, or the values within it.
    pub(crate) fn compares(&mut self) -> &mut Self {
        self.requires(|types| {
            match types[0].find(&|part| matches!(part, DataType::Json | DataType::JsonPath)) {
                Some(part) => Err(error!(
                    UndefinedFunction,
                    "could not identify an equality operator for type {part}"
                )),
                None => Ok(()),
            }
        })
    }

    pub(crate) fn written(&mut self, syntax: Syntax) -> &mut Self {
        self.syntax = syntax;
        self
    }

    pub(crate) fn variadic(&mut self) -> &mut Self {
        self.variadic = true;
        self
    }

    pub(crate) fn sees_nulls(&mut self) -> &mut Self {
        self.strict = false;
        self
    }

    pub(crate) fn volatile(&mut self) -> &mut Self {
        self.volatile = true;
        self
    }

    pub(crate) fn infallible(&mut self) -> &mut Self {
        self.can_fail = false;
        self
    }

    pub(crate) fn zoned(&mut self) -> &mut Self {
        self.zoned_if(true)
    }

    pub(crate) fn zoned_if(&mut self, zoned: bool) -> &mut Self {
        self.zoned = zoned;
        self
    }

    pub(crate) fn specialized(&mut self, specializer: Specializer) -> &mut Self {
        self.specializer = Some(specializer);
        self
    }

    fn signature(&self) -> String {
        signature(self.name, &self.parameters, self.variadic)
    }
}

pub(crate) fn signature(name: &str, parameters: &[Parameter], variadic: bool) -> String {
    let names = parameters.iter().map(Parameter::to_string);
    let repeat = if variadic { "..." } else { "" };
    format!("{name}({}{repeat})", names.collect::<Vec<_>>().join(","))
}

/// The entries of all functions.
#[derive(Default)]
pub(crate) struct Table {
    /// Sorted by name, once all have been added.
    pub scalars: Vec<Definition>,
    pub sets: Vec<SetDefinition>,
    /// What the entries now being added are about.
    pub subject: &'static str,
}

impl Table {
    pub(crate) fn about(&mut self, subject: &'static str) -> &mut Table {
        self.subject = subject;
        self
    }

    /// Adds a scalar function or an operator.
    pub(crate) fn add<const N: usize>(
        &mut self,
        name: &'static str,
        parameters: [impl Into<Parameter>; N],
        result: impl Into<Parameter>,
        body: impl RowFunction,
    ) -> &mut Definition {
        let parameters = parameters.into_iter().map(Into::into).collect();
        let definition = Definition::new(name, parameters, result.into(), rowwise::<N>(body));
        self.scalars.push_mut(Definition { subject: self.subject, ..definition })
    }
}

pub(crate) fn table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let mut table = Table::default();
        scalar::register(&mut table);
        table.scalars.sort_by_key(|definition| definition.name);
        table
    });
    &TABLE
}

impl Function {
    /// The name of the function, or the symbol of the operator.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    pub(crate) fn named(name: &str) -> impl Iterator<Item = Function> {
        let all = &table().scalars;
        let first = all.partition_point(|definition| definition.name < name);
        all[first..].iter().take_while(move |definition| definition.name == name).map(Function)
    }

    /// A function that has no other overloads.
    pub(crate) fn only(name: &'static str) -> Function {
        Function::named(name).next().expect("the table has the functions that this crate names")
    }

    pub(crate) fn takes(self, arguments: usize) -> bool {
        let declared = self.0.parameters.len();
        arguments == declared || (self.0.variadic && arguments > declared)
    }

    pub(crate) fn parameter(self, position: usize) -> &'static Parameter {
        &self.0.parameters[position.min(self.0.parameters.len() - 1)]
    }

    /// A function of any type needs the zone only to print a `timestamptz`.
    pub(crate) fn uses_zone(self, arguments: &[DataType]) -> bool {
        let prints = self.0.parameters.iter().any(|parameter| parameter.data_type().is_none());
        let has_instants = || arguments.iter().any(|given| given.contains(&DataType::Timestamptz));
        self.0.zoned && (!prints || has_instants())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.signature())
    }
}

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.signature())
    }
}

impl<'de> Deserialize<'de> for Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let signature = String::deserialize(deserializer)?;
        let name = signature.split('(').next().unwrap_or_default();
        let mut candidates = Function::named(name).chain(quantified::named(name));
        let found = candidates.find(|function| function.0.signature() == signature);
        found.ok_or_else(|| serde::de::Error::custom(format!("unknown function {signature}")))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_signature_is_stored_and_names_one_entry() {
        let mut seen = HashSet::new();
        for function in table().scalars.iter().map(Function) {
            let stored = serde_json::to_string(&function).unwrap();
            assert_eq!(serde_json::from_str::<Function>(&stored).unwrap(), function);
            assert!(seen.insert(stored), "{function:?} is listed twice");
        }
        assert!(serde_json::from_str::<Function>("\"+(int4,uuid)\"").is_err());
    }
}
