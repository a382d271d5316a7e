//! The table of aggregate functions.
//!
//! A stored plan names an entry by its name and the types of its arguments, so those must go on
//! resolving to an entry that keeps the same state.

use std::sync::LazyLock;

use freshet_types::DataType::{
    self, Bool, Bytea, Float4, Float8, Int2, Int4, Int8, Interval, Json, Jsonb, Numeric, Text,
};
use freshet_types::{Datum, Weight};

use super::moments::{Regression, Spread};
use super::{ListFormat, Pick};
use crate::function::Parameter::{self, Any, Of};

/// One overload of an aggregate.
pub(super) struct Definition {
    pub name: &'static str,
    pub parameters: Vec<Parameter>,
    pub output: Output,
    pub operation: Operation,
}

/// The type of a result.
pub(super) enum Output {
    Of(DataType),
    /// That of the argument at this position.
    Argument(usize),
    ArrayOf(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Count,
    Sum,
    Average,
    Bits(Bitwise),
    Spread(Spread),
    Regression(Regression),
    Pick(Pick),
    List { format: ListFormat, omits_nulls: bool },
    Percentile,
    Mode,
    Hypothetical(Placing),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bitwise {
    And,
    Or,
    Xor,
}

/// What a hypothetical-set aggregate says of a row that is not in its group.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placing {
    Rank,
    DenseRank,
    PercentRank,
    CumulativeDistribution,
}

impl Placing {
    /// The result among `rows` rows, of which some come `before` that row and some are its `peers`.
    pub(super) fn among(self, rows: Weight, before: Weight, peers: Weight) -> Datum<'static> {
        match self {
            Placing::Rank | Placing::DenseRank => Datum::Int(before + 1),
            Placing::PercentRank => Datum::Float8(before as f64 / rows.max(1) as f64),
            Placing::CumulativeDistribution => {
                Datum::Float8((before + peers + 1) as f64 / (rows + 1) as f64)
            }
        }
    }
}

impl Definition {
    /// The name, the parameters and the result, as users see them.
    pub(super) fn describe(&self) -> (&'static str, Vec<String>, String) {
        let element = |at: usize| match &self.parameters[at] {
            Any => Parameter::Element,
            known => known.clone(),
        };
        let mut parameters = match self.operation {
            Operation::List { format, .. } if self.json_converter().is_some() => {
                vec![Any; 1 + usize::from(format.is_object())]
            }
            _ => self.parameters.clone(),
        };
        let result = match self.output {
            Output::Of(ref data_type) => Of(data_type.clone()),
            Output::Argument(at) => element(at),
            Output::ArrayOf(at) => match element(at) {
                Of(data_type) => Of(DataType::array(data_type)),
                _ => Parameter::Array,
            },
        };
        if let Output::Argument(at) | Output::ArrayOf(at) = self.output {
            parameters[at] = element(at);
        }
        (self.name, parameters.iter().map(Parameter::to_string).collect(), result.to_string())
    }

    /// The function that makes a JSON aggregate's values.
    pub(super) fn json_converter(&self) -> Option<&'static str> {
        let Operation::List { format, .. } = self.operation else { return None };
        match format {
            ListFormat::JsonbArray | ListFormat::JsonbObject => Some("to_jsonb"),
            ListFormat::JsonArray | ListFormat::JsonObject => Some("to_json"),
            ListFormat::Array | ListFormat::Text | ListFormat::Bytea => None,
        }
    }
}

/// Every entry, sorted by name.
pub(super) fn all() -> &'static [Definition] {
    static TABLE: LazyLock<Vec<Definition>> = LazyLock::new(|| {
        let mut table = Table(Vec::new());
        table.add_sums();
        table.add_statistics();
        table.add_picks();
        table.add_lists();
        table.add_ordered_sets();
        table.0.sort_by_key(|definition| definition.name);
        table.0
    });
    &TABLE
}

pub(super) fn named(name: &str) -> impl Iterator<Item = &'static Definition> {
    let first = all().partition_point(|definition| definition.name < name);
    all()[first..].iter().take_while(move |definition| definition.name == name)
}

struct Table(Vec<Definition>);

impl Table {
    fn add<const N: usize>(
        &mut self,
        name: &'static str,
        parameters: [Parameter; N],
        output: Output,
        operation: Operation,
    ) {
        self.0.push(Definition { name, parameters: parameters.into(), output, operation });
    }

    fn add_sums(&mut self) {
        self.add("count", [], Output::Of(Int8), Operation::Count);
        self.add("count", [Any], Output::Of(Int8), Operation::Count);
        for (argument, sum, average) in [
            (Int2, Int8, Numeric),
            (Int4, Int8, Numeric),
            (Int8, Numeric, Numeric),
            (Float4, Float4, Float8),
            (Float8, Float8, Float8),
            (Numeric, Numeric, Numeric),
            (Interval, Interval, Interval),
        ] {
            self.add("sum", [Of(argument.clone())], Output::Of(sum), Operation::Sum);
            self.add("avg", [Of(argument)], Output::Of(average), Operation::Average);
        }
        for (name, bitwise) in
            [("bit_and", Bitwise::And), ("bit_or", Bitwise::Or), ("bit_xor", Bitwise::Xor)]
        {
            for integer in [Int2, Int4, Int8] {
                self.add(name, [Of(integer)], Output::Argument(0), Operation::Bits(bitwise));
            }
        }
    }

    fn add_statistics(&mut self) {
        for (name, of_sample, is_root) in [
            ("var_pop", false, false),
            ("var_samp", true, false),
            ("variance", true, false),
            ("stddev_pop", false, true),
            ("stddev_samp", true, true),
            ("stddev", true, true),
        ] {
            let operation = Operation::Spread(Spread { of_sample, is_root });
            for argument in [Int2, Int4, Int8, Numeric, Float4, Float8] {
                let result = if matches!(argument, Float4 | Float8) { Float8 } else { Numeric };
                self.add(name, [Of(argument)], Output::Of(result), operation);
            }
        }
        self.add("regr_count", [Of(Float8), Of(Float8)], Output::Of(Int8), Operation::Count);
        for (name, regression) in [
            ("corr", Regression::Correlation),
            ("covar_pop", Regression::Covariance { of_sample: false }),
            ("covar_samp", Regression::Covariance { of_sample: true }),
            ("regr_avgx", Regression::MeanX),
            ("regr_avgy", Regression::MeanY),
            ("regr_intercept", Regression::Intercept),
            ("regr_r2", Regression::Determination),
            ("regr_slope", Regression::Slope),
            ("regr_sxx", Regression::SquaresX),
            ("regr_sxy", Regression::Products),
            ("regr_syy", Regression::SquaresY),
        ] {
            let operation = Operation::Regression(regression);
            self.add(name, [Of(Float8), Of(Float8)], Output::Of(Float8), operation);
        }
    }

    fn add_picks(&mut self) {
        for (name, parameter, pick) in [
            ("min", Any, Pick::Min),
            ("max", Any, Pick::Max),
            ("bool_and", Of(Bool), Pick::Min),
            ("every", Of(Bool), Pick::Min),
            ("bool_or", Of(Bool), Pick::Max),
            ("any_value", Any, Pick::Any),
            ("first_value", Any, Pick::First),
            ("last_value", Any, Pick::Last),
        ] {
            self.add(name, [parameter], Output::Argument(0), Operation::Pick(pick));
        }
        self.add("arg_min", [Any, Any], Output::Argument(0), Operation::Pick(Pick::ArgMin));
        self.add("arg_max", [Any, Any], Output::Argument(0), Operation::Pick(Pick::ArgMax));
    }

    fn add_lists(&mut self) {
        use ListFormat::{JsonArray, JsonObject, JsonbArray, JsonbObject};
        let list = |format, omits_nulls| Operation::List { format, omits_nulls };
        self.add("array_agg", [Any], Output::ArrayOf(0), list(ListFormat::Array, false));
        for (string, format) in [(Text, ListFormat::Text), (Bytea, ListFormat::Bytea)] {
            let parameters = [Of(string.clone()), Of(string)];
            self.add("string_agg", parameters, Output::Argument(0), list(format, true));
        }
        for (name, strict) in [("jsonb_agg", false), ("jsonb_agg_strict", true)] {
            self.add(name, [Of(Jsonb)], Output::Of(Jsonb), list(JsonbArray, strict));
        }
        for (name, strict) in [("json_agg", false), ("json_agg_strict", true)] {
            self.add(name, [Of(Json)], Output::Of(Json), list(JsonArray, strict));
            // The second argument marks what was an array or a struct: each starts a new line.
            self.add(name, [Of(Json), Of(Bool)], Output::Of(Json), list(JsonArray, strict));
        }
        for (name, strict) in [("jsonb_object_agg", false), ("jsonb_object_agg_strict", true)] {
            self.add(name, [Any, Of(Jsonb)], Output::Of(Jsonb), list(JsonbObject, strict));
        }
        for (name, strict) in [("json_object_agg", false), ("json_object_agg_strict", true)] {
            self.add(name, [Any, Of(Json)], Output::Of(Json), list(JsonObject, strict));
        }
    }

    fn add_ordered_sets(&mut self) {
        for (name, value) in [
            ("percentile_cont", Of(Float8)),
            ("percentile_cont", Of(Interval)),
            ("percentile_disc", Any),
        ] {
            let fractions = Of(DataType::array(Float8));
            self.add(name, [Of(Float8), value.clone()], Output::Argument(1), Operation::Percentile);
            self.add(name, [fractions, value], Output::ArrayOf(1), Operation::Percentile);
        }
        self.add("mode", [Any], Output::Argument(0), Operation::Mode);
        // These take any number of pairs.
        for (name, result, placing) in [
            ("rank", Int8, Placing::Rank),
            ("dense_rank", Int8, Placing::DenseRank),
            ("percent_rank", Float8, Placing::PercentRank),
            ("cume_dist", Float8, Placing::CumulativeDistribution),
        ] {
            self.add(name, [Any, Any], Output::Of(result), Operation::Hypothetical(placing));
        }
    }
}
