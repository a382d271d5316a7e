//! Functions that return rows.
//!
//! Most write all the rows of a call at once, which take about as much room as the arguments did.
//! A series has no such bound, so it makes each row when asked.

mod series;

use std::fmt;

use freshet_types::text::{Style, TimeZone};
use freshet_types::{Arena, Batch, DataType, Datum, Field, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use self::series::register;
use crate::function::{self, Parameter, Table};
use crate::kernel::Context;
use crate::polymorphic::Bindings;
use crate::resolve::{self, Miss};

/// One overload of a set-returning function, with the types of one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetFunction {
    function: Entry,
    argument_types: Vec<DataType>,
    fields: Vec<Field>,
    style: Style,
}

impl SetFunction {
    /// Whether some set-returning function has this lower-case name.
    pub fn exists(name: &str) -> bool {
        named(name).next().is_some()
    }

    /// Chooses an overload. `None` is an untyped argument.
    pub fn resolve(
        name: &str,
        arguments: &[Option<DataType>],
        zone: &TimeZone,
    ) -> Result<SetFunction> {
        let candidates = named(name).filter(|found| found.parameters.len() == arguments.len());
        let chosen = resolve::choose(candidates, arguments, |found, at| &found.parameters[at])
            .map_err(|miss| miss.of_function(name, arguments))?;
        let bindings = Bindings::deduce(chosen.parameters.iter(), arguments)
            .ok_or_else(|| Miss::NoMatch.of_function(name, arguments))?;
        let argument_types = (chosen.parameters.iter().zip(arguments))
            .map(|(parameter, given)| bindings.type_of(parameter, given.as_ref()));
        let fields = (chosen.columns.iter())
            .map(|(name, column)| Ok(Field::new(*name, bindings.type_of(column, None)?)));
        Ok(SetFunction {
            function: Entry(chosen),
            argument_types: argument_types.collect::<Result<_>>()?,
            fields: fields.collect::<Result<_>>()?,
            style: Style { time_zone: zone.clone(), ..Style::default() },
        })
    }

    /// The name in SQL.
    pub fn name(&self) -> &'static str {
        self.function.0.name
    }

    /// The types to cast the arguments to.
    pub fn argument_types(&self) -> &[DataType] {
        &self.argument_types
    }

    /// The columns of its rows.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Begins one call. For most functions a NULL argument gives no rows.
    pub fn start(&self, arguments: &[Datum<'_>]) -> Result<SetRows> {
        let definition = self.function.0;
        if definition.strict && arguments.iter().any(Datum::is_null) {
            return Ok(SetRows::new(|_| Ok(false)));
        }
        (definition.start)(arguments, self)
    }
}

/// The rows of one call that have not been taken yet.
pub struct SetRows(Box<NextRow>);

type NextRow = dyn FnMut(&mut Vec<u8>) -> Result<bool> + Send;

impl SetRows {
    pub(crate) fn new(next: impl FnMut(&mut Vec<u8>) -> Result<bool> + Send + 'static) -> SetRows {
        SetRows(Box::new(next))
    }

    /// Appends the next row, packed. At the end, and ever after, it appends nothing and is false.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        (self.0)(out)
    }
}

type Start = dyn Fn(&[Datum<'_>], &SetFunction) -> Result<SetRows> + Send + Sync;

/// An entry of the table. It starts out strict.
pub(crate) struct SetDefinition {
    pub name: &'static str,
    pub subject: &'static str,
    pub parameters: Vec<Parameter>,
    pub columns: Vec<(&'static str, Parameter)>,
    strict: bool,
    start: Box<Start>,
}

impl SetDefinition {
    pub(crate) fn sees_nulls(&mut self) -> &mut Self {
        self.strict = false;
        self
    }
}

impl Table {
    /// Adds a set-returning function whose `body` pushes all the rows of a call, with weight 1.
    pub(crate) fn add_set<const N: usize, const M: usize>(
        &mut self,
        name: &'static str,
        parameters: [impl Into<Parameter>; N],
        columns: [(&'static str, impl Into<Parameter>); M],
        body: impl for<'a> Fn(&[Datum<'a>], &mut Context<'a>, &mut Batch) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> &mut SetDefinition {
        self.add_lazy_set(name, parameters, columns, move |arguments, function| {
            let (arena, mut buffer, mut rows) = (Arena::new(), Vec::new(), Batch::new());
            let mut context = Context::new(&arena, &mut buffer, 1);
            (context.style, context.types) = (&function.style, &function.argument_types);
            body(arguments, &mut context, &mut rows)?;
            let mut positions = 0..rows.len();
            Ok(SetRows::new(move |out| {
                Ok(positions.next().map(|at| out.extend_from_slice(rows.get(at).0)).is_some())
            }))
        })
    }

    /// Adds a set-returning function that makes each row when it is asked for.
    pub(crate) fn add_lazy_set<const N: usize, const M: usize>(
        &mut self,
        name: &'static str,
        parameters: [impl Into<Parameter>; N],
        columns: [(&'static str, impl Into<Parameter>); M],
        start: impl Fn(&[Datum<'_>], &SetFunction) -> Result<SetRows> + Send + Sync + 'static,
    ) -> &mut SetDefinition {
        self.sets.push_mut(SetDefinition {
            name,
            subject: self.subject,
            parameters: parameters.into_iter().map(Into::into).collect(),
            columns: columns.into_iter().map(|(name, column)| (name, column.into())).collect(),
            strict: true,
            start: Box::new(start),
        })
    }
}

fn named(name: &str) -> impl Iterator<Item = &'static SetDefinition> {
    function::table().sets.iter().filter(move |definition| definition.name == name)
}

/// Stored as its signature.
#[derive(Clone, Copy)]
struct Entry(&'static SetDefinition);

impl Entry {
    fn signature(self) -> String {
        function::signature(self.0.name, &self.0.parameters, false)
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.signature())
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.signature())
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let signature = String::deserialize(deserializer)?;
        let name = signature.split('(').next().unwrap_or_default();
        let found = named(name).map(Entry).find(|entry| entry.signature() == signature);
        found.ok_or_else(|| serde::de::Error::custom(format!("unknown function {signature}")))
    }
}
