//! Aggregate functions: their table, and what each computes.
//!
//! Sums, counts and moments are kept by an [`Accumulator`]. The other aggregates need their inputs
//! to be remembered, which is the executor's work, so for those the table says which
//! [`AggregateKind`] of state to keep, and this module how to make the result from it.

mod accumulator;
mod float_sum;
mod list;
mod moments;
mod numeric_sum;
mod percentile;
mod pick;
mod running;
mod table;

use std::fmt;
use std::sync::Arc;

use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Result, error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::accumulator::Accumulator;
pub use self::list::{Element, ListFormat, ListWriter, MAX_LIST_BYTES};
pub use self::pick::Pick;
pub use self::running::Running;
use self::table::{Definition, Operation, Output, Placing};
use crate::resolve::{self, Miss};
use crate::{Expr, common_type, resolve_function};

/// The state that an aggregate needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregateKind {
    /// An [`Accumulator`] of the arguments.
    Sum,
    /// The one row that comes first in some order.
    Pick(Pick),
    /// An [`Element`] for each row.
    List,
    /// The values of the second argument, in order.
    Percentile,
    /// How often each value occurs.
    Mode,
    /// An [`Accumulator`] of how each row compares with the direct arguments: -1, 0 or 1.
    Hypothetical,
}

/// An aggregate, resolved for the types of its arguments. It is stored as its name and those.
#[derive(Clone)]
pub struct AggregateFunction {
    definition: &'static Definition,
    arguments: Arc<[DataType]>,
    result: DataType,
}

impl AggregateFunction {
    /// Whether some aggregate has this lower-case name. A few are window functions' names too.
    pub fn is_aggregate(name: &str) -> bool {
        table::named(name).next().is_some()
    }

    /// The name of every aggregate, in alphabetical order.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = table::all().iter().map(|definition| definition.name).collect();
        names.dedup();
        names
    }

    /// The name, the parameters and the result of each overload, as users write them.
    pub fn overloads() -> Vec<(&'static str, Vec<String>, String)> {
        let mut overloads: Vec<_> = table::all().iter().map(Definition::describe).collect();
        overloads.dedup();
        overloads
    }

    /// Whether [`AggregateFunction::prepare_arguments`] has anything to do for this name.
    pub fn converts_arguments(name: &str) -> bool {
        table::named(name).any(|definition| definition.json_converter().is_some())
    }

    /// Turns the arguments as they were written into those that [`AggregateFunction::resolve`]
    /// expects: a JSON aggregate is given JSON.
    pub fn prepare_arguments(
        name: &str,
        mut arguments: Vec<Expr>,
        zone: &TimeZone,
    ) -> Result<Vec<Expr>> {
        let Some(definition) = table::named(name).next() else { return Ok(arguments) };
        let (Some(converter), Operation::List { format, .. }) =
            (definition.json_converter(), definition.operation)
        else {
            return Ok(arguments);
        };
        if arguments.len() != 1 + usize::from(format.is_object()) {
            let given: Vec<_> = arguments.iter().map(|it| Some(it.data_type().clone())).collect();
            return Err(Miss::NoMatch.of_function(name, &given));
        }
        let convert = |converter, argument: Expr| {
            resolve_function(converter, &[Some(argument.data_type().clone())])?
                .call(vec![argument], zone)
        };
        let value = arguments.pop().expect("the arguments were counted");
        let mut prepared = Vec::new();
        if let Some(key) = arguments.pop() {
            prepared.push(match key.data_type() {
                DataType::Text | DataType::Varchar => key,
                DataType::Array(_) | DataType::Struct(_) | DataType::Json | DataType::Jsonb => {
                    return Err(error!(
                        InvalidParameterValue,
                        "key value must be scalar, not array, composite, or json"
                    ));
                }
                _ => convert("to_json", key)?,
            });
        }
        let is_nested = matches!(value.data_type(), DataType::Array(_) | DataType::Struct(_));
        let is_converted = *value.data_type() == format.json_type();
        prepared.push(if is_converted { value } else { convert(converter, value)? });
        if format == ListFormat::JsonArray && is_nested {
            prepared.push(Expr::boolean(true));
        }
        Ok(prepared)
    }

    /// Chooses an overload. `count(*)` has no arguments, and `None` is an untyped argument. An
    /// ordered-set aggregate has its direct arguments and then those of WITHIN GROUP.
    pub fn resolve(name: &str, given: &[Option<DataType>]) -> Result<AggregateFunction> {
        if let Some(definition) = table::named(name).next()
            && let Operation::Hypothetical(_) = definition.operation
        {
            return AggregateFunction::new(definition, pair_up(name, given)?);
        }
        let candidates = table::named(name).filter(|found| found.parameters.len() == given.len());
        let definition = resolve::choose(candidates, given, |found, at| &found.parameters[at])
            .map_err(|miss| miss.of_function(name, given))?;
        let is_extreme = matches!(definition.operation, Operation::Pick(Pick::Min | Pick::Max));
        let arguments = definition.parameters.iter().zip(given).map(|(parameter, given)| {
            match parameter.data_type().or(given.as_ref()) {
                None => DataType::Text,
                // PostgreSQL has no minimum of varchar, and so takes that of text.
                Some(DataType::Varchar) if is_extreme => DataType::Text,
                Some(DataType::Name | DataType::InternalChar) if is_extreme => DataType::Text,
                Some(DataType::Reg(_)) if is_extreme => DataType::Oid,
                Some(data_type) => data_type.clone(),
            }
        });
        AggregateFunction::new(definition, arguments.collect())
    }

    fn new(definition: &'static Definition, arguments: Vec<DataType>) -> Result<AggregateFunction> {
        let compared = match definition.operation {
            Operation::Pick(Pick::Min | Pick::Max) | Operation::Mode => &arguments[..],
            Operation::Pick(Pick::ArgMin | Pick::ArgMax) | Operation::Percentile => &arguments[1..],
            Operation::Hypothetical(_) => &arguments[..],
            _ => &[],
        };
        if let Some(unordered) = compared.iter().find(|data_type| !data_type.is_comparable()) {
            return Err(error!(
                UndefinedFunction,
                "could not identify an ordering operator for type {unordered}"
            ));
        }
        let result = match &definition.output {
            Output::Of(data_type) => data_type.clone(),
            Output::Argument(at) => arguments[*at].clone(),
            Output::ArrayOf(at) => DataType::array(arguments[*at].clone()),
        };
        result.check_size()?;
        Ok(AggregateFunction { definition, arguments: arguments.into(), result })
    }

    /// The name in SQL.
    pub fn name(&self) -> &'static str {
        self.definition.name
    }

    /// The type to cast each argument to.
    pub fn argument_types(&self) -> &[DataType] {
        &self.arguments
    }

    /// The type of the result.
    pub fn result_type(&self) -> &DataType {
        &self.result
    }

    /// The state to keep.
    pub fn kind(&self) -> AggregateKind {
        match self.definition.operation {
            Operation::Count
            | Operation::Sum
            | Operation::Average
            | Operation::Bits(_)
            | Operation::Spread(_)
            | Operation::Regression(_) => AggregateKind::Sum,
            Operation::Pick(pick) => AggregateKind::Pick(pick),
            Operation::List { .. } => AggregateKind::List,
            Operation::Percentile => AggregateKind::Percentile,
            Operation::Mode => AggregateKind::Mode,
            Operation::Hypothetical(_) => AggregateKind::Hypothetical,
        }
    }

    /// Whether it is called with WITHIN GROUP.
    pub fn is_ordered_set(&self) -> bool {
        use AggregateKind::{Hypothetical, Mode, Percentile};
        matches!(self.kind(), Percentile | Mode | Hypothetical)
    }

    /// How many of an ordered-set aggregate's arguments are written before WITHIN GROUP.
    pub fn direct_arguments(&self) -> usize {
        match self.kind() {
            AggregateKind::Percentile | AggregateKind::Hypothetical => self.arguments.len() / 2,
            _ => 0,
        }
    }

    /// Whether an ORDER BY in the call can change the result.
    pub fn is_order_sensitive(&self) -> bool {
        !matches!(self.kind(), AggregateKind::Sum | AggregateKind::Pick(Pick::Min | Pick::Max))
    }

    /// Whether a call means nothing without an ORDER BY.
    pub fn requires_order(&self) -> bool {
        matches!(self.kind(), AggregateKind::Pick(Pick::First | Pick::Last))
    }

    /// Whether it takes equal rows once, as if it were called with DISTINCT.
    pub fn implies_distinct(&self) -> bool {
        self.definition.operation == Operation::Hypothetical(Placing::DenseRank)
    }

    /// The result over no rows.
    pub fn empty_value(&self) -> Datum<'static> {
        match self.definition.operation {
            Operation::Count => Datum::Int(0),
            Operation::Hypothetical(placing) => placing.among(0, 0, 0),
            _ => Datum::Null,
        }
    }
}

/// The arguments of a hypothetical-set aggregate: each direct one has the type of its column.
fn pair_up(name: &str, given: &[Option<DataType>]) -> Result<Vec<DataType>> {
    let (direct, columns) = given.split_at(given.len() / 2);
    if direct.is_empty() || direct.len() != columns.len() {
        return Err(Miss::NoMatch.of_function(name, given));
    }
    let common = |(direct, column): (&Option<DataType>, &Option<DataType>)| {
        common_type("WITHIN GROUP", &[column.clone(), direct.clone()])
    };
    let mut types = direct.iter().zip(columns).map(common).collect::<Result<Vec<_>>>()?;
    types.extend_from_within(..);
    Ok(types)
}

impl PartialEq for AggregateFunction {
    fn eq(&self, other: &AggregateFunction) -> bool {
        std::ptr::eq(self.definition, other.definition) && self.arguments == other.arguments
    }
}

impl fmt::Debug for AggregateFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types: Vec<_> = self.arguments.iter().map(DataType::to_string).collect();
        write!(f, "{}({})", self.name(), types.join(", "))
    }
}

impl Serialize for AggregateFunction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.name(), self.argument_types()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AggregateFunction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, arguments) = <(String, Vec<Option<DataType>>)>::deserialize(deserializer)?;
        AggregateFunction::resolve(&name, &arguments).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_is_stored_and_found_again() {
        for definition in table::all() {
            let types = definition.parameters.iter().map(|parameter| parameter.data_type());
            let types = types.map(|known| known.cloned().unwrap_or(DataType::Uuid)).collect();
            let function = AggregateFunction::new(definition, types).unwrap();
            let stored = serde_json::to_string(&function).unwrap();
            assert_eq!(serde_json::from_str::<AggregateFunction>(&stored).unwrap(), function);
        }
    }
}
