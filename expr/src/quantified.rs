//! `x = ANY (array)` and `x < ALL (array)`, for every boolean operator of two operands.
//!
//! Each is an entry derived from the operator's, named as in `= ANY`, so to the rest of the system
//! it is an ordinary call.

use std::sync::LazyLock;

use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Result, Row, error, key, row};

use crate::function::{self, Definition, Specialized, Syntax};
use crate::kernel::{Context, Value, rowwise};
use crate::{Coercion, Expr, Function, Overload};

/// A constant array of at least this many elements is searched by halves.
const MIN_SORTED_ELEMENTS: usize = 8;

static TABLE: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let operators = function::table().scalars.iter().filter(|operator| {
        operator.syntax == Syntax::Operator
            && operator.strict
            && operator.parameters.len() == 2
            && operator.result == DataType::Bool.into()
    });
    operators.flat_map(|operator| [derive(operator, false), derive(operator, true)]).collect()
});

/// The derived entries of this name.
pub(crate) fn named(name: &str) -> impl Iterator<Item = Function> {
    TABLE.iter().filter(move |definition| definition.name == name).map(Function)
}

fn name(operator: &Definition, all: bool) -> String {
    format!("{} {}", operator.name, if all { "ALL" } else { "ANY" })
}

fn derive(operator: &'static Definition, all: bool) -> Definition {
    let kernel = rowwise::<2>(move |a, context| {
        // The operands of an operator have equally many dimensions, so the rest are looked through.
        let levels = context.types[1].dimensions().saturating_sub(context.types[0].dimensions());
        let found = decides(operator, !all, a[0], a[1], levels, context)?;
        Ok(found.map_or(Datum::Null, |found| Datum::Bool(found != all)))
    });
    let name = name(operator, all).leak();
    let mut derived =
        Definition::new(name, operator.parameters.clone(), DataType::Bool.into(), kernel);
    derived.sees_nulls().zoned_if(operator.zoned).can_fail = operator.can_fail;
    match (operator.name, all) {
        ("=", false) => derived.specializer = Some(|arguments| among_constants(arguments, true)),
        ("<>", true) => derived.specializer = Some(|arguments| among_constants(arguments, false)),
        _ => {}
    }
    derived
}

/// Whether the operator gives `decisive` for some value so many levels within `right`, if known.
fn decides<'a>(
    operator: &Definition,
    decisive: bool,
    left: Datum<'a>,
    right: Datum<'a>,
    levels: usize,
    context: &mut Context<'a>,
) -> Result<Option<bool>> {
    if right.is_null() || (levels == 0 && left.is_null()) {
        return Ok(None);
    }
    if levels == 0 {
        let result = operator.kernel.apply(&[left, right], context)?;
        return Ok((!result.is_null()).then(|| result.bool() == decisive));
    }
    let mut outcome = Some(false);
    for element in right.elements() {
        match decides(operator, decisive, left, element, levels - 1, context)? {
            Some(true) => return Ok(Some(true)),
            Some(false) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

/// Sorts a long constant list once.
fn among_constants(arguments: &[Expr], when_found: bool) -> Option<Specialized> {
    let Datum::Array(elements) = arguments[1].as_constant()? else { return None };
    let mut values: Vec<Datum> = row::datums(elements).filter(|value| !value.is_null()).collect();
    if values.len() < MIN_SORTED_ELEMENTS || arguments[1].data_type().dimensions() > 1 {
        return None;
    }
    let has_nulls = row::datums(elements).count() > values.len();
    let otherwise = if has_nulls { Datum::Null } else { Datum::Bool(!when_found) };
    values.sort_unstable_by(|a, b| key::compare(*a, *b));
    let sorted: Vec<Row> = values.into_iter().map(|value| Row::pack([value])).collect();
    let kernel = rowwise::<1>(move |a, _| {
        if a[0].is_null() {
            return Ok(Datum::Null);
        }
        let found = sorted.binary_search_by(|value| key::compare(row::datum(value, 0), a[0]));
        Ok(if found.is_ok() { Datum::Bool(when_found) } else { otherwise })
    });
    Some(Specialized { kernel, arguments: vec![0] })
}

impl Expr {
    /// `left op ANY (array)`, or `ALL`. The operator is resolved for `left` and an element: the
    /// innermost one, unless `left` is an array too.
    pub fn quantified(
        operator: Overload,
        left: Expr,
        array: Expr,
        all: bool,
        zone: &TimeZone,
    ) -> Result<Expr> {
        let (chosen, types) = (operator.function.0, operator.argument_types);
        let name = name(chosen, all);
        let Some(function) = named(&name).find(|f| f.0.parameters == chosen.parameters) else {
            return Err(error!(
                WrongObjectType,
                "op ANY/ALL (array) requires operator to yield boolean"
            ));
        };
        let levels = array.data_type().dimensions().saturating_sub(types[1].dimensions());
        if levels == 0 || types[0].dimensions() != types[1].dimensions() {
            return Err(error!(WrongObjectType, "op ANY/ALL (array) requires array on right side"));
        }
        let array_type = types[1].clone().nested(levels);
        let array = array.cast(&array_type, Coercion::Implicit, zone)?;
        let argument_types = vec![types[0].clone(), array_type];
        Overload { function, argument_types, result_type: DataType::Bool }
            .call(vec![left, array], zone)
    }
}
