//! The table of aggregate functions.
//!
//! Sums and counts are kept by an [`Accumulator`]. Minima, maxima and lists need their inputs to
//! be remembered, so for those the table only says which [`AggregateKind`] of state to keep.

mod accumulator;
mod float_sum;
mod numeric_sum;

use std::fmt;
use std::sync::LazyLock;

use freshet_types::{DataType, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::accumulator::Accumulator;
use crate::function::{self, Parameter};
use crate::resolve;

/// The state that an aggregate needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregateKind {
    /// An [`Accumulator`].
    Sum,
    /// The least input that is not NULL.
    Min,
    /// The greatest input that is not NULL.
    Max,
    /// All the inputs, in order of arrival.
    List,
}

/// One overload of an aggregate. It is stored as its signature.
#[derive(Clone)]
pub struct AggregateFunction(&'static Definition);

struct Definition {
    name: &'static str,
    /// `None` for `count(*)`.
    parameter: Option<Parameter>,
    result: DataType,
    operation: Operation,
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Count,
    Sum,
    Average,
    Min,
    Max,
    List,
}

static TABLE: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    use DataType::*;
    let count = |parameter| Definition {
        name: "count",
        parameter,
        result: Int8,
        operation: Operation::Count,
    };
    let mut table = vec![count(None), count(Some(Parameter::Any))];
    let mut add = |name, argument: &DataType, result: &DataType, operation| {
        let parameter = Some(Parameter::Of(argument.clone()));
        table.push(Definition { name, parameter, result: result.clone(), operation });
    };
    for (argument, sum, average) in &[
        (Int2, Int8, Numeric),
        (Int4, Int8, Numeric),
        (Int8, Numeric, Numeric),
        (Float4, Float4, Float8),
        (Float8, Float8, Float8),
        (Numeric, Numeric, Numeric),
        (Interval, Interval, Interval),
    ] {
        add("sum", argument, sum, Operation::Sum);
        add("avg", argument, average, Operation::Average);
    }
    for ordered in DataType::all().filter(|t| !matches!(t, Bool | Varchar | Bytea | Uuid | Jsonb)) {
        add("min", ordered, ordered, Operation::Min);
        add("max", ordered, ordered, Operation::Max);
    }
    add("bool_and", &Bool, &Bool, Operation::Min);
    add("every", &Bool, &Bool, Operation::Min);
    add("bool_or", &Bool, &Bool, Operation::Max);
    add("jsonb_agg", &Jsonb, &Jsonb, Operation::List);
    table
});

impl AggregateFunction {
    /// Whether some aggregate has this lower-case name.
    pub fn is_aggregate(name: &str) -> bool {
        TABLE.iter().any(|definition| definition.name == name)
    }

    /// Chooses an overload. `count(*)` has no arguments, and `None` is an untyped argument.
    /// `jsonb_agg` takes only jsonb, so wrap any other argument in `to_jsonb` first.
    pub fn resolve(name: &str, arguments: &[Option<DataType>]) -> Result<AggregateFunction> {
        let candidates = TABLE.iter().filter(|definition| {
            definition.name == name && definition.parameter.as_slice().len() == arguments.len()
        });
        resolve::choose(candidates, arguments, |found, at| &found.parameter.as_slice()[at])
            .map(AggregateFunction)
            .map_err(|miss| miss.of_function(name, arguments))
    }

    /// The name in SQL.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// The type to cast the argument to. `None` for `count`, which takes any argument or none.
    pub fn argument_type(&self) -> Option<&'static DataType> {
        self.0.parameter.as_ref()?.data_type()
    }

    /// The type of the result.
    pub fn result_type(&self) -> &'static DataType {
        &self.0.result
    }

    /// The state to keep.
    pub fn kind(&self) -> AggregateKind {
        match self.0.operation {
            Operation::Count | Operation::Sum | Operation::Average => AggregateKind::Sum,
            Operation::Min => AggregateKind::Min,
            Operation::Max => AggregateKind::Max,
            Operation::List => AggregateKind::List,
        }
    }

    /// The state of an empty group, for an aggregate of the kind [`AggregateKind::Sum`].
    pub fn accumulator(&self) -> Accumulator {
        Accumulator::new(self.argument_type())
    }

    /// Takes what [`Accumulator::encode`] wrote off the front of `input`.
    pub fn decode(&self, input: &mut &[u8]) -> Accumulator {
        Accumulator::decode(self.argument_type(), input)
    }
}

impl Definition {
    fn signature(&self) -> String {
        function::signature(self.name, self.parameter.as_slice(), false)
    }
}

impl PartialEq for AggregateFunction {
    fn eq(&self, other: &AggregateFunction) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for AggregateFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.signature())
    }
}

impl Serialize for AggregateFunction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.signature())
    }
}

impl<'de> Deserialize<'de> for AggregateFunction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let signature = String::deserialize(deserializer)?;
        let found = TABLE.iter().find(|definition| definition.signature() == signature);
        found
            .map(AggregateFunction)
            .ok_or_else(|| serde::de::Error::custom(format!("unknown aggregate {signature}")))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_signature_is_stored_and_names_one_entry() {
        let mut seen = HashSet::new();
        for function in TABLE.iter().map(AggregateFunction) {
            let stored = serde_json::to_string(&function).unwrap();
            assert_eq!(serde_json::from_str::<AggregateFunction>(&stored).unwrap(), function);
            assert!(seen.insert(stored), "{function:?} is listed twice");
        }
    }
}
