//! Choosing among overloads, and a common type for several expressions.
//!
//! The rules are those of "Type Conversion" in PostgreSQL's manual. An argument given as `None`
//! is an untyped literal or parameter, which takes the type that the chosen overload asks for.

use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Error, Result, error};

use crate::cast::{self, Coercion, can_cast};
use crate::function::{Parameter, Syntax};
use crate::{AggregateFunction, Expr, Function};

/// PostgreSQL's limit on the arguments of one call.
const MAX_ARGUMENTS: usize = 100;

/// The outcome of resolving a name against the types of its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Overload {
    /// The function chosen.
    pub function: Function,
    /// The type that each argument is to have. An untyped one must be given exactly this type.
    pub argument_types: Vec<DataType>,
}

impl Overload {
    /// Builds the call, adding the implicit casts that change a value's representation.
    pub fn call(self, arguments: Vec<Expr>, zone: &TimeZone) -> Result<Expr> {
        if arguments.len() != self.argument_types.len() {
            return Err(error!(InternalError, "wrong number of arguments for {:?}", self.function));
        }
        let coerce = |(argument, wanted): (Expr, &DataType)| {
            if cast::is_relabeling(argument.data_type(), wanted) {
                Ok(argument)
            } else {
                argument.cast(wanted, Coercion::Implicit, zone)
            }
        };
        let arguments = arguments.into_iter().zip(&self.argument_types).map(coerce);
        let arguments = arguments.collect::<Result<Vec<Expr>>>()?;
        let zone = self.function.uses_zone(&self.argument_types).then(|| zone.clone());
        let data_type = self.function.result_type().clone();
        Ok(Expr::Call { function: self.function, arguments, data_type, zone })
    }

    fn new(function: Function, given: &[Option<DataType>]) -> Overload {
        let wanted =
            |(position, given): (usize, &Option<DataType>)| match function.parameter(position) {
                Parameter::Of(data_type) => data_type.clone(),
                Parameter::Any => given.clone().unwrap_or(DataType::Text),
            };
        Overload { function, argument_types: given.iter().enumerate().map(wanted).collect() }
    }
}

/// Resolves a function by its lower-case name.
///
/// SQL's special forms go by PostgreSQL's names for them: `nullif`, `greatest`, `least`,
/// `extract(text, _)`, `substring`, `btrim`, `ltrim`, `rtrim`, `position(string, sought)`,
/// `timezone(zone, _)` for AT TIME ZONE, and `like_escape(pattern, escape)` for ESCAPE.
pub fn resolve_function(name: &str, arguments: &[Option<DataType>]) -> Result<Overload> {
    if matches!(name, "greatest" | "least") && !arguments.is_empty() {
        let common = common_type(&name.to_uppercase(), arguments)?;
        let arguments = vec![Some(common); arguments.len()];
        return resolve(name, &arguments, true).map_err(|miss| miss.of_function(name, &arguments));
    }
    if arguments.len() > MAX_ARGUMENTS {
        return Err(error!(
            TooManyArguments,
            "cannot pass more than {MAX_ARGUMENTS} arguments to a function"
        ));
    }
    if name == "nullif" && arguments.len() == 2 {
        let compared = resolve_operator("=", arguments)?.argument_types;
        let mut types: Vec<_> = compared.into_iter().map(Some).collect();
        // An integer or a real is compared with a wider one as it is, and keeps its own type.
        if matches!(
            (&arguments[0], &types[0]),
            (Some(_), Some(DataType::Int4 | DataType::Int8)) | (Some(DataType::Float4), _)
        ) {
            types[0].clone_from(&arguments[0]);
        }
        return resolve(name, &types, true).map_err(|miss| miss.of_function(name, arguments));
    }
    resolve(name, arguments, true).map_err(|miss| miss.of_function(name, arguments))
}

/// Resolves a prefix operator (one operand) or an infix one (two).
///
/// Besides the symbols there are `IS DISTINCT FROM` and `IS NOT DISTINCT FROM`. LIKE, NOT LIKE,
/// ILIKE and NOT ILIKE are `~~`, `!~~`, `~~*` and `!~~*`.
pub fn resolve_operator(name: &str, operands: &[Option<DataType>]) -> Result<Overload> {
    let name = if name == "!=" { "<>" } else { name };
    if let [Some(known), None] | [None, Some(known)] = operands {
        let both = [known, known].map(|data_type| Parameter::Of(data_type.clone()));
        if let Some(function) = Function::named(name).find(|f| f.0.parameters == both) {
            return Ok(Overload::new(function, operands));
        }
    }
    let found = resolve(name, operands, false).map_err(|miss| miss.of_operator(name, operands))?;
    // PostgreSQL has operators of a real with a double, which win when a real meets any other
    // number. Widening the real gives the same results without those entries.
    let is_real = |data_type: &DataType| *data_type == DataType::Float4;
    if found.argument_types.iter().all(is_real) && !operands.iter().flatten().all(is_real) {
        return resolve_operator(name, &[Some(DataType::Float8), Some(DataType::Float8)]);
    }
    Ok(found)
}

fn resolve(name: &str, given: &[Option<DataType>], is_function: bool) -> Result<Overload, Miss> {
    let candidates = Function::named(name)
        .filter(|function| (function.0.syntax == Syntax::Function) == is_function)
        .filter(|function| function.takes(given.len()));
    let function = choose(candidates, given, |function, position| function.parameter(position))?;
    Ok(Overload::new(function, given))
}

/// The type that the inputs of a CASE, COALESCE, VALUES or UNION all convert to, implicitly.
/// `construct` names it in the error.
pub fn common_type(construct: &str, inputs: &[Option<DataType>]) -> Result<DataType> {
    let mut known = inputs.iter().flatten();
    let mut common = known.next().unwrap_or(&DataType::Text);
    for next in known {
        if category(next) != category(common) {
            return Err(error!(
                DatatypeMismatch,
                "{construct} types {common} and {next} cannot be matched"
            ));
        }
        if !is_preferred(common) && converts(common, next) && !converts(next, common) {
            common = next;
        }
    }
    match inputs.iter().flatten().find(|input| !converts(input, common)) {
        Some(input) => {
            Err(error!(CannotCoerce, "{construct} could not convert type {input} to {common}"))
        }
        None => Ok(common.clone()),
    }
}

/// Why no overload was chosen.
#[derive(Clone, Copy)]
pub(crate) enum Miss {
    NoMatch,
    Ambiguous,
}

impl Miss {
    pub(crate) fn of_function(self, name: &str, given: &[Option<DataType>]) -> Error {
        let call = format!("{name}({})", type_names(given).join(", "));
        match self {
            Miss::NoMatch
                if Function::named(name).next().is_none()
                    && !AggregateFunction::is_aggregate(name) =>
            {
                error!(UndefinedFunction, "function {call} does not exist").with_hint(
                    "Freshet has no function of this name. docs/sql.md lists those it has.",
                )
            }
            Miss::NoMatch => error!(UndefinedFunction, "function {call} does not exist").with_hint(
                "No function matches the given name and argument types. \
                 You might need to add explicit type casts.",
            ),
            Miss::Ambiguous => error!(AmbiguousFunction, "function {call} is not unique")
                .with_hint(
                    "Could not choose a best candidate function. \
                     You might need to add explicit type casts.",
                ),
        }
    }

    fn of_operator(self, name: &str, given: &[Option<DataType>]) -> Error {
        let mut words = type_names(given);
        let name = if name.ends_with("DISTINCT FROM") { "=" } else { name };
        words.insert(given.len() / 2, name.to_owned());
        let call = words.join(" ");
        match self {
            Miss::NoMatch => error!(UndefinedFunction, "operator does not exist: {call}")
                .with_hint(if given.len() == 1 {
                    "No operator matches the given name and argument type. \
                     You might need to add an explicit type cast."
                } else {
                    "No operator matches the given name and argument types. \
                     You might need to add explicit type casts."
                }),
            Miss::Ambiguous => error!(AmbiguousFunction, "operator is not unique: {call}")
                .with_hint(
                    "Could not choose a best candidate operator. \
                     You might need to add explicit type casts.",
                ),
        }
    }
}

fn type_names(given: &[Option<DataType>]) -> Vec<String> {
    let name = |given: &Option<DataType>| given.as_ref().map(DataType::to_string);
    given.iter().map(|given| name(given).unwrap_or_else(|| "unknown".to_owned())).collect()
}

/// Picks the best of `candidates`, which all take as many arguments as are given.
pub(crate) fn choose<C: Copy>(
    candidates: impl Iterator<Item = C>,
    given: &[Option<DataType>],
    parameter: impl Fn(C, usize) -> &'static Parameter,
) -> Result<C, Miss> {
    let known = || given.iter().enumerate().filter_map(|(at, given)| Some((at, given.as_ref()?)));
    let unknown = || (0..given.len()).filter(|&at| given[at].is_none());
    let wanted = |candidate: C, at: usize| parameter(candidate, at).data_type();
    let accepts = |candidate, at, given| wanted(candidate, at).is_none_or(|to| converts(given, to));

    let mut best: Vec<C> =
        candidates.filter(|&c| known().all(|(at, given)| accepts(c, at, given))).collect();
    keep_highest(&mut best, |c| {
        known().filter(|&(at, given)| wanted(c, at) == Some(given)).count()
    });
    keep_highest(&mut best, |c| {
        let suits = |to: &DataType, given| {
            to == given || (is_preferred(to) && category(to) == category(given))
        };
        known().filter(|&(at, given)| wanted(c, at).is_some_and(|to| suits(to, given))).count()
    });

    // Each untyped argument leans to a string, or else to the one category that all accept.
    let lean = |at: usize| {
        let categories = || best.iter().map(|&c| wanted(c, at).map(category));
        let first = categories().next()?;
        let chosen = if categories().any(|found| found == Some(Category::String)) {
            Some(Category::String)
        } else {
            categories().all(|found| found == first).then_some(first)?
        };
        let mut types = best.iter().filter_map(|&c| wanted(c, at));
        Some((at, chosen, types.any(|to| Some(category(to)) == chosen && is_preferred(to))))
    };
    if let Some(leanings) = unknown().map(lean).collect::<Option<Vec<_>>>() {
        keep_highest(&mut best, |c| {
            leanings.iter().all(|&(at, chosen, preferred)| {
                let to = wanted(c, at);
                to.map(category) == chosen && (!preferred || to.is_some_and(is_preferred))
            })
        });
    }
    if let Some((_, first)) = known().next()
        && known().all(|(_, given)| given == first)
    {
        keep_highest(&mut best, |c| unknown().all(|at| accepts(c, at, first)));
    }
    match best[..] {
        [] => Err(Miss::NoMatch),
        [only] => Ok(only),
        _ => Err(Miss::Ambiguous),
    }
}

fn keep_highest<C: Copy, S: Ord>(candidates: &mut Vec<C>, score: impl Fn(C) -> S) {
    if let Some(highest) = candidates.iter().map(|&candidate| score(candidate)).max() {
        candidates.retain(|&candidate| score(candidate) == highest);
    }
}

fn converts(source: &DataType, target: &DataType) -> bool {
    can_cast(source, target, Coercion::Implicit)
}

#[derive(Clone, Copy, PartialEq)]
enum Category {
    Boolean,
    Number,
    String,
    DateTime,
    Timespan,
    Other,
}

fn category(data_type: &DataType) -> Category {
    use DataType::*;
    match data_type {
        Bool => Category::Boolean,
        Int2 | Int4 | Int8 | Float4 | Float8 | Numeric => Category::Number,
        Text | Varchar | Char => Category::String,
        Date | Time | Timestamp | Timestamptz => Category::DateTime,
        Interval => Category::Timespan,
        _ => Category::Other,
    }
}

fn is_preferred(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Bool | Float8 | Text | Timestamptz | Interval)
}
