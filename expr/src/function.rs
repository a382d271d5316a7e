//! The table of scalar functions and operators.
//!
//! A signature, such as `+(int4,int4)`, names exactly one entry, and is all that a stored plan
//! keeps of it.

use std::fmt;
use std::sync::LazyLock;

use freshet_types::{DataType, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::kernel::{Kernel, RowFunction, rowwise};
use crate::{Expr, scalar};

/// One overload of a scalar function or operator.
#[derive(Clone, Copy)]
pub struct Function(pub(crate) &'static Definition);

/// What a function accepts in one position.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Parameter {
    Of(DataType),
    Any,
}

impl Parameter {
    pub(crate) fn data_type(&self) -> Option<&DataType> {
        match self {
            Parameter::Of(data_type) => Some(data_type),
            Parameter::Any => None,
        }
    }
}

impl From<DataType> for Parameter {
    fn from(data_type: DataType) -> Parameter {
        Parameter::Of(data_type)
    }
}

impl From<&DataType> for Parameter {
    fn from(data_type: &DataType) -> Parameter {
        Parameter::Of(data_type.clone())
    }
}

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

/// An entry of the table. It starts out strict, immutable, able to fail and blind to the zone.
pub(crate) struct Definition {
    pub name: &'static str,
    pub syntax: Syntax,
    pub parameters: Vec<Parameter>,
    pub result: DataType,
    pub kernel: Box<dyn Kernel>,
    pub specializer: Option<Specializer>,
    /// The last parameter may be repeated.
    pub variadic: bool,
    /// A NULL argument gives NULL, without a call.
    pub strict: bool,
    pub volatile: bool,
    pub can_fail: bool,
    pub zoned: bool,
}

impl Definition {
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
    let names = parameters.iter().map(|p| p.data_type().map_or("any", DataType::short_name));
    let repeat = if variadic { "..." } else { "" };
    format!("{name}({}{repeat})", names.collect::<Vec<_>>().join(","))
}

/// The table while it is being filled.
pub(crate) struct Table(Vec<Definition>);

impl Table {
    /// Adds an entry. A name that does not begin with a lower-case letter is an operator's.
    pub(crate) fn add<const N: usize>(
        &mut self,
        name: &'static str,
        parameters: [impl Into<Parameter>; N],
        result: impl std::borrow::Borrow<DataType>,
        body: impl RowFunction,
    ) -> &mut Definition {
        let is_word = name.starts_with(|first: char| first.is_ascii_lowercase());
        self.0.push_mut(Definition {
            name,
            syntax: if is_word { Syntax::Function } else { Syntax::Operator },
            parameters: parameters.into_iter().map(Into::into).collect(),
            result: result.borrow().clone(),
            kernel: rowwise(body),
            specializer: None,
            variadic: false,
            strict: true,
            volatile: false,
            can_fail: true,
            zoned: false,
        })
    }
}

/// Sorted by name.
static TABLE: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let mut table = Table(Vec::new());
    scalar::register(&mut table);
    table.0.sort_by_key(|definition| definition.name);
    table.0
});

impl Function {
    /// The name of the function, or the symbol of the operator.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// The type of the result.
    pub fn result_type(&self) -> &'static DataType {
        &self.0.result
    }

    pub(crate) fn named(name: &str) -> impl Iterator<Item = Function> {
        let first = TABLE.partition_point(|definition| definition.name < name);
        TABLE[first..].iter().take_while(move |definition| definition.name == name).map(Function)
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
        let prints = self.0.parameters.contains(&Parameter::Any);
        self.0.zoned && (!prints || arguments.contains(&DataType::Timestamptz))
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
        let found = Function::named(name).find(|function| function.0.signature() == signature);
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
        for function in TABLE.iter().map(Function) {
            let stored = serde_json::to_string(&function).unwrap();
            assert_eq!(serde_json::from_str::<Function>(&stored).unwrap(), function);
            assert!(seen.insert(stored), "{function:?} is listed twice");
        }
        assert!(serde_json::from_str::<Function>("\"+(int4,uuid)\"").is_err());
    }
}
