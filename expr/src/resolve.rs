//! Choosing among overloads, and a common type for several expressions.
//!
//! The rules are those of "Type Conversion" in PostgreSQL's manual. An argument given as `None`
//! is an untyped literal or parameter, which takes the type that the chosen overload asks for.

use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Error, Field, Result, error};

use crate::cast::{self, Coercion, can_cast};
use crate::function::{Parameter, Syntax};
use crate::polymorphic::{self, Bindings};
use crate::{AggregateFunction, Expr, Function, SetFunction, Surroundings};

/// PostgreSQL's limit on the arguments of one call.
const MAX_ARGUMENTS: usize = 100;

/// The outcome of resolving a name against the types of its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Overload {
    /// The function chosen.
    pub function: Function,
    /// The type that each argument is to have. An untyped one must be given exactly this type.
    pub argument_types: Vec<DataType>,
    /// The type of the result.
    pub result_type: DataType,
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
        if let Some(expanded) = self.function.0.expansion.and_then(|expand| expand(&arguments)) {
            return expanded;
        }
        let zone = self.function.uses_zone(&self.argument_types).then(|| zone.clone());
        let (Overload { function, result_type: data_type, .. }, surroundings) =
            (self, Surroundings::default());
        Ok(Expr::Call { function, arguments, data_type, zone, surroundings })
    }

    fn new(function: Function, given: &[Option<DataType>]) -> Result<Overload> {
        let parameters = (0..).map(|position| function.parameter(position));
        let (argument_types, result_type) =
            polymorphic::bind(parameters.take(given.len()), given, &function.0.result)?;
        function.0.requirement.map_or(Ok(()), |check| check(&argument_types))?;
        Ok(Overload { function, argument_types, result_type })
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
        return resolve(name, &arguments, Syntax::Function);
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
        return resolve(name, &types, Syntax::Function);
    }
    // PostgreSQL has one overload for a list and for a list of pairs, so a literal is not ambiguous.
    if let ("json_object" | "jsonb_object", [None]) = (name, arguments) {
        return resolve(name, &[Some(DataType::array(DataType::Text))], Syntax::Function);
    }
    // Given arrays whose dimensions differ by one, it adds an element, as its operator does.
    if let ("array_cat", [Some(first @ DataType::Array(_)), Some(second @ DataType::Array(_))]) =
        (name, arguments)
        && first.dimensions() != second.dimensions()
        && let Ok(found) = resolve_operator("||", arguments)
    {
        return Ok(found);
    }
    resolve(name, arguments, Syntax::Function)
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
            return Overload::new(function, operands);
        }
    }
    let found = resolve(name, operands, Syntax::Operator)?;
    // PostgreSQL has operators of a real with a double, which win when a real meets any other
    // number. Widening the real gives the same results without those entries.
    let is_real = |data_type: &DataType| *data_type == DataType::Float4;
    if found.argument_types.iter().all(is_real) && !operands.iter().flatten().all(is_real) {
        return resolve_operator(name, &[Some(DataType::Float8), Some(DataType::Float8)]);
    }
    Ok(found)
}

fn resolve(name: &str, given: &[Option<DataType>], syntax: Syntax) -> Result<Overload> {
    if let [Some(left @ DataType::Array(_)), Some(right @ DataType::Array(_))] = given
        && left.dimensions() != right.dimensions()
        && Function::named(name).any(|function| function.0.ignores_dimensions)
    {
        let flat = [left, right].map(|array| Some(array.innermost().clone().nested(1)));
        let found = resolve(name, &flat, syntax)?;
        let element = found.argument_types[0].innermost();
        let argument_types = [left, right].map(|array| element.clone().nested(array.dimensions()));
        return Ok(Overload { argument_types: argument_types.into(), ..found });
    }
    let candidates = Function::named(name)
        .filter(|function| function.0.syntax == syntax)
        .filter(|function| function.takes(given.len()));
    let function = choose(candidates, given, |function, position| function.parameter(position));
    let describe = if syntax == Syntax::Function { Miss::of_function } else { Miss::of_operator };
    Overload::new(function.map_err(|miss| describe(miss, name, given))?, given)
}

/// The type that the inputs of a CASE, COALESCE, VALUES or UNION all convert to, implicitly.
/// `construct` names it in the error.
pub fn common_type(construct: &str, inputs: &[Option<DataType>]) -> Result<DataType> {
    if let Some(common) = common_struct(construct, inputs)? {
        return Ok(common);
    }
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

/// Structs of one width, and arrays of them, are matched field by field. The first names the fields.
fn common_struct(construct: &str, inputs: &[Option<DataType>]) -> Result<Option<DataType>> {
    let known = || inputs.iter().flatten();
    let Some(first) = known().next() else { return Ok(None) };
    let shape = |t: &DataType| (t.dimensions(), t.innermost().fields().map(<[Field]>::len));
    let Some(fields) = first.innermost().fields() else { return Ok(None) };
    if known().any(|input| shape(input) != shape(first)) {
        return Ok(None);
    }
    let common_field = |(position, field): (usize, &Field)| {
        let of = |input: &DataType| Some(input.innermost().fields()?[position].data_type.clone());
        let types: Vec<_> = known().map(of).collect();
        Ok(Field::new(&field.name, common_type(construct, &types)?))
    };
    let fields = fields.iter().enumerate().map(common_field).collect::<Result<_>>()?;
    Ok(Some(DataType::structure(fields).nested(first.dimensions())))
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
                    && !AggregateFunction::is_aggregate(name)
                    && !SetFunction::exists(name) =>
            {
                error!(UndefinedFunction, "function {call} does not exist").with_hint(
                    "Freshet has no function of this name. docs/functions.md lists those it has.",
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
    let accepts = |candidate: C, types: &[Option<DataType>]| {
        let parameters = || (0..types.len()).map(|at| parameter(candidate, at));
        parameters().zip(types).all(|pair| match pair {
            (Parameter::Of(wanted), Some(given)) => converts(given, wanted),
            _ => true,
        }) && Bindings::deduce(parameters(), types).is_some()
    };

    let mut best: Vec<C> = candidates.filter(|&c| accepts(c, given)).collect();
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
        let assumed = vec![Some(first.clone()); given.len()];
        keep_highest(&mut best, |c| accepts(c, &assumed));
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
    Array,
    Struct,
    Internal,
    Other,
}

fn category(data_type: &DataType) -> Category {
    use DataType::*;
    match data_type {
        Bool => Category::Boolean,
        Int2 | Int4 | Int8 | Float4 | Float8 | Numeric | Oid | Reg(_) => Category::Number,
        Text | Varchar | Char | Name => Category::String,
        Date | Time | Timestamp | Timestamptz => Category::DateTime,
        Interval => Category::Timespan,
        Array(_) | Int2Vector | OidVector => Category::Array,
        Struct(_) => Category::Struct,
        Bytea | Uuid | Json | Jsonb | JsonPath | Xid | AclItem | Void => Category::Other,
        InternalChar | NodeTree => Category::Internal,
    }
}

fn is_preferred(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Bool | Float8 | Oid | Text | Timestamptz | Interval)
}
