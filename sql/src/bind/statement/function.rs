//! Functions written in SQL. A call is replaced by the body, which is bound anew for it.

use std::cell::RefCell;
use std::sync::Arc;

use freshet_catalog::{Body, Function, Object, Privilege, Reference, Relation, Text};
use freshet_expr::{Coercion, Expr, can_cast, resolve_function};
use freshet_plan::{ApplyKind, Plan};
use freshet_types::{DataType, Datum, Error, Field, Result, error};
use sqlparser::ast;

use super::create::note_used_columns;
use super::relation::{parse_query, query_of, within};
use super::{CLOCK, Defining};
use crate::bind::coerce::Operand;
use crate::bind::expression::Site;
use crate::bind::{Binder, data_type, name, weight};
use crate::limits::{MAX_NESTING, too_complex};
use crate::parse::syntax::{self, Name, Parameter};

/// PostgreSQL's limit.
const MAX_ARGUMENTS: usize = 100;

/// As in PostgreSQL, a limit on the type of a parameter has no effect.
pub(super) fn parameter_fields(parameters: &[Parameter]) -> Result<Vec<Field>> {
    if parameters.len() > MAX_ARGUMENTS {
        let message = format!("functions cannot have more than {MAX_ARGUMENTS} arguments");
        return Err(error!(TooManyArguments, "{message}"));
    }
    let mut fields: Vec<Field> = Vec::new();
    for Parameter { name, data_type: written } in parameters {
        let name = name.as_ref().map_or("", |name| &name.text);
        if !name.is_empty() && fields.iter().any(|field| field.name == name) {
            let message = format!("parameter name \"{name}\" used more than once");
            return Err(error!(InvalidFunctionDefinition, "{message}"));
        }
        let resolved = data_type::resolve(&written.tree).map_err(|e| e.at(written.position))?;
        fields.push(Field::new(name, resolved.0));
    }
    Ok(fields)
}

impl<'a> Binder<'a> {
    pub(super) fn new_function(
        &mut self,
        schema: &str,
        name: &str,
        written: &syntax::Function,
    ) -> Result<Object> {
        let syntax::Function { parameters, result, is_strict, body } = written;
        let function = Function {
            parameters: parameter_fields(parameters)?,
            result: data_type::resolve(&result.tree).map_err(|e| e.at(result.position))?.0,
            is_strict: *is_strict,
            text: Text { sql: body.clone(), style: self.context.style.clone() },
        };
        self.defining.is_trial = true;
        let (plan, mut references) = self.function_body(name, &function, None)?;
        note_used_columns(&mut references, plan);
        let object = Object::new(schema, name, Relation::default(), Body::Function(function));
        Ok(Object { references, ..object })
    }

    /// The plan of a body, in which parameters stand for the arguments. Without a `stored`
    /// function, names are looked up afresh, and what they mean is returned too.
    fn function_body(
        &mut self,
        name: &str,
        function: &Function,
        stored: Option<&Object>,
    ) -> Result<(Plan, Vec<Reference>)> {
        let in_function = |error| within(format_args!("the body of function {name}"), &error);
        let statement = parse_query(&function.text.sql).map_err(in_function)?;
        let mut query = query_of(&statement).clone();
        keep_first_row(&mut query);
        let defining = Defining {
            references: stored.is_none().then(RefCell::default),
            inlined: stored,
            function: Some((name, &function.parameters)),
            ..Defining::default()
        };
        let (types, result) = (function.types().cloned().map(Some).collect(), &function.result);
        let bound = self.apart(&statement.0.tokens, &function.text, defining, types, |binder| {
            let plan = binder.query(&query, std::slice::from_ref(result))?.plan;
            if binder.parameters.len() > function.parameters.len() {
                let number = binder.parameters.len();
                return Err(error!(UndefinedParameter, "there is no parameter ${number}"));
            }
            let references = binder.defining.references.take().unwrap_or_default().into_inner();
            Ok((
                plan,
                references.into_iter().map(|r| Reference { tokens: Vec::new(), ..r }).collect(),
            ))
        });
        let (plan, references) = bound.map_err(in_function)?;
        let detail = match &plan.types()[..] {
            [found] if found == result || can_cast(found, result, Coercion::Assignment) => {
                return Ok((plan, references));
            }
            [found] => format!("Actual return type is {found}."),
            _ => "Final statement must return exactly one column.".to_owned(),
        };
        let message = format!("return type mismatch in function declared to return {result}");
        Err(error!(InvalidFunctionDefinition, "{message}").with_detail(detail))
    }

    /// What a name that is no column means in the body of a function.
    pub(in crate::bind) fn function_parameter(&self, path: &[Name]) -> Option<Expr> {
        let (function, parameters) = self.defining.function?;
        let name = match path {
            [name] => name,
            // A stored body has passed this test, though the function may have been renamed since.
            [qualifier, name] if qualifier.text == function || self.defining.inlined.is_some() => {
                name
            }
            _ => return None,
        };
        let index = parameters.iter().position(|parameter| parameter.name == name.text)?;
        Some(Expr::parameter(index, parameters[index].data_type.clone()))
    }

    /// Which of the named arguments of a call goes in each place after the `positional` ones, if a
    /// user's function has parameters of these names.
    pub(in crate::bind) fn parameter_order(
        &self,
        path: &[Name],
        positional: usize,
        names: &[&str],
    ) -> Result<Option<Vec<usize>>> {
        let orders = self.functions_named(path)?.into_iter().filter_map(|object| {
            let rest = object.function()?.parameters.get(positional..)?;
            let order = rest.iter().map(|field| names.iter().position(|name| *name == field.name));
            order.collect::<Option<Vec<_>>>().filter(|order| order.len() == names.len())
        });
        let mut orders: Vec<_> = orders.collect();
        orders.dedup();
        match orders.len() {
            0 | 1 => Ok(orders.pop()),
            _ => Err(error!(AmbiguousFunction, "function {} is not unique", name::dotted(path))
                .with_hint("Give the arguments by position.")),
        }
    }

    /// Binds a call of a user's function, or of one that reads the session. `None` leaves the call
    /// to the built-in functions.
    pub(in crate::bind) fn user_function(
        &mut self,
        path: &[Name],
        operands: &[Operand<'a>],
        site: &Site,
    ) -> Result<Option<Expr>> {
        let (schema, name) = name::split(path)?;
        let may_be_built_in = matches!(schema, None | Some("pg_catalog"));
        if may_be_built_in && let Some(value) = self.session_function(name, operands)? {
            return Ok(Some(value));
        }
        if let Some(schema) = schema.filter(|_| !may_be_built_in && self.defining.inlined.is_none())
        {
            self.context.catalog.schema(schema)?;
        }
        let (candidates, given) = (self.functions_named(path)?, self.types_of(operands));
        if candidates.is_empty() && may_be_built_in {
            return Ok(None);
        }
        let best = best_matches(candidates, &given);
        let built_in = resolve_function(name, &given).ok().filter(|_| may_be_built_in);
        let built_in = built_in.map(|overload| closeness(overload.argument_types.iter(), &given));
        let call = || {
            let type_name =
                |t: &Option<DataType>| t.as_ref().map_or("unknown".into(), DataType::to_string);
            format!(
                "{}({})",
                name::dotted(path),
                given.iter().map(type_name).collect::<Vec<_>>().join(", ")
            )
        };
        let hint = "You might need to add explicit type casts.";
        match &best[..] {
            [] if may_be_built_in => Ok(None),
            [] => {
                Err(error!(UndefinedFunction, "function {} does not exist", call()).with_hint(hint))
            }
            [(_, function), ..] if built_in >= Some(closeness(function.types(), &given)) => {
                Ok(None)
            }
            [(object, function)] => {
                self.check_privilege(Privilege::Execute, object)?;
                self.note_reference(path, object);
                self.inline_call(object, function, operands, site).map(Some)
            }
            _ => {
                Err(error!(AmbiguousFunction, "function {} is not unique", call()).with_hint(hint))
            }
        }
    }

    fn inline_call(
        &mut self,
        object: &Object,
        function: &Function,
        operands: &[Operand<'a>],
        site: &Site,
    ) -> Result<Expr> {
        let arguments = operands.iter().zip(function.types());
        let arguments =
            arguments.map(|(given, t)| self.coerce(given.clone(), t, Coercion::Implicit));
        let arguments = arguments.collect::<Result<Vec<Expr>>>()?;
        let value = self.inline_body(object, function, &arguments, site)?;
        let value = value.cast(&function.result, Coercion::Assignment, self.zone())?;
        // A definition depends on the arguments that the body ignores, as it may yet be replaced.
        let body = self.defining.expressions.get(&object.id);
        let is_read = |index| body.is_some_and(|b| b.any(&|node| parameter(node) == Some(index)));
        let is_tested = |index| function.is_strict || self.defining.is_trial && !is_read(index);
        let tested = arguments.into_iter().enumerate().filter(|(index, _)| is_tested(*index));
        let tested: Vec<Expr> = tested.map(|(_, argument)| argument).collect();
        if tested.is_empty() {
            return Ok(value);
        }
        self.count_copy(tested.iter().map(weight).sum())?;
        let any_null = Expr::or(tested.into_iter().map(Expr::is_null_datum));
        let branches = vec![(any_null, Expr::null(function.result.clone()))];
        Ok(Expr::Case { branches, otherwise: Box::new(value) })
    }

    /// A body that is a mere expression takes the call's place. Any other becomes a subquery.
    fn inline_body(
        &mut self,
        object: &Object,
        function: &Function,
        arguments: &[Expr],
        site: &Site,
    ) -> Result<Expr> {
        if let Some(body) = self.defining.expressions.get(&object.id).cloned() {
            return self.substitute(body, arguments, function.is_strict);
        }
        let relations = self.relations;
        let mut plan = match self.function_body(&object.name, function, Some(object))?.0 {
            Plan::Project { input, mut outputs } if *input == Plan::unit() => {
                // It is no query of the statement's.
                self.relations = relations;
                self.defining.expressions.insert(object.id, outputs[0].clone());
                return self.substitute(outputs.remove(0), arguments, function.is_strict);
            }
            plan => plan,
        };
        check_repeatable(arguments)?;
        let outer = |(index, t): (usize, &DataType)| Expr::Outer { index, data_type: t.clone() };
        pass_arguments(&mut plan, &function.types().enumerate().map(outer).collect::<Vec<_>>());
        if !has_one_row_at_most(&plan) {
            let limit = Some(Expr::constant(Datum::Int(1), DataType::Int8));
            plan = Plan::Limit { input: plan.into(), limit, offset: None, ties: Vec::new() };
        }
        self.scalar_subplan(plan, arguments.to_vec(), site)
    }

    /// The body with each argument in the place of its parameter.
    fn substitute(&mut self, mut body: Expr, arguments: &[Expr], is_strict: bool) -> Result<Expr> {
        self.count_copy(weight(&body))?;
        let mut uses = vec![usize::from(is_strict); arguments.len()];
        body.visit(&mut |node| parameter(node).into_iter().for_each(|index| uses[index] += 1));
        for (argument, uses) in arguments.iter().zip(uses).filter(|(_, uses)| *uses > 1) {
            check_repeatable(std::slice::from_ref(argument))?;
            self.count_copy(weight(argument) * (uses - 1))?;
        }
        replace_parameters(&mut body, arguments);
        self.check_inlined_depth(&body)?;
        Ok(body)
    }

    /// Calls within calls stack their bodies, which no bound on the text would notice.
    fn check_inlined_depth(&self, inlined: &Expr) -> Result<()> {
        if self.nesting + inlined.depth() <= 2 * MAX_NESTING {
            return Ok(());
        }
        Err(too_complex("Its functions nest too deeply once they are inlined.".to_owned()))
    }
}

fn parameter(node: &Expr) -> Option<usize> {
    match node {
        Expr::Parameter { index, .. } if *index != CLOCK => Some(*index),
        _ => None,
    }
}

fn replace_parameters(expr: &mut Expr, arguments: &[Expr]) {
    expr.rewrite(&mut |node| {
        parameter(node).into_iter().for_each(|at| *node = arguments[at].clone())
    });
}

/// Replaces the parameters in a plan, handing their values on to each subquery that needs them.
fn pass_arguments(plan: &mut Plan, arguments: &[Expr]) {
    plan.visit_own_expressions(&mut |expr| replace_parameters(expr, arguments));
    let Plan::Apply(apply) = plan else {
        return plan.inputs_mut().into_iter().for_each(|input| pass_arguments(input, arguments));
    };
    pass_arguments(&mut apply.left, arguments);
    let mut inner = arguments.to_vec();
    let mut is_needed = vec![false; arguments.len()];
    apply.right.visit_expressions(&mut |expr| {
        expr.visit(&mut |node| parameter(node).into_iter().for_each(|at| is_needed[at] = true));
    });
    for (value, _) in inner.iter_mut().zip(is_needed).filter(|(_, is_needed)| *is_needed) {
        let outer =
            Expr::Outer { index: apply.arguments.len(), data_type: value.data_type().clone() };
        apply.arguments.push(std::mem::replace(value, outer));
    }
    pass_arguments(&mut apply.right, &inner);
}

/// Inlining would evaluate these more than once.
fn check_repeatable(arguments: &[Expr]) -> Result<()> {
    match arguments.iter().all(Expr::is_immutable) {
        true => Ok(()),
        false => Err(Error::unsupported("a volatile argument that a function uses more than once")
            .with_hint("Compute it in a subquery in FROM, and pass that column.")),
    }
}

/// A function gives its query's first row. An order counts in a view only beside a limit, so an
/// ordered query gets that limit before it is bound.
fn keep_first_row(query: &mut ast::Query) {
    if query.order_by.is_none() || query.fetch.is_some() {
        return;
    }
    let none = ast::LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
    let is_positive = |limit: &ast::Expr| matches!(limit, ast::Expr::Value(v) if v.to_string().parse::<u64>().is_ok_and(|n| n > 0));
    if let ast::LimitClause::LimitOffset { limit, .. } = query.limit_clause.get_or_insert(none)
        && limit.as_ref().is_none_or(is_positive)
    {
        *limit = Some(ast::Expr::value(ast::Value::Number("1".to_owned(), false)));
    }
}

fn has_one_row_at_most(plan: &Plan) -> bool {
    match plan {
        Plan::Values { rows, .. } => rows.len() <= 1,
        Plan::Aggregate(aggregate) => aggregate.group.is_empty(),
        Plan::Limit { limit: Some(limit), ties, .. } if ties.is_empty() => {
            let mut limit = limit.clone();
            limit.fold_constants();
            limit.as_constant() == Some(Datum::Int(1))
        }
        Plan::Project { input, .. } | Plan::Filter { input, .. } => has_one_row_at_most(input),
        Plan::Apply(apply) => {
            !matches!(apply.kind, ApplyKind::Inner | ApplyKind::Left)
                && has_one_row_at_most(&apply.left)
        }
        _ => false,
    }
}

/// How well parameters suit arguments, by PostgreSQL's rules: exact types count first, and then
/// the preferred type of each category.
fn closeness<'t>(
    parameters: impl Iterator<Item = &'t DataType>,
    given: &[Option<DataType>],
) -> (usize, usize, usize) {
    use DataType::{Float8, Text, Timestamptz, Varchar};
    let (mut exact, mut strings, mut preferred) = (0, 0, 0);
    for (wanted, given) in parameters.zip(given) {
        match given {
            Some(given) if given == wanted => exact += 1,
            _ => {
                strings += usize::from(given.is_none() && matches!(wanted, Text | Varchar));
                preferred += usize::from(matches!(wanted, Float8 | Text | Timestamptz));
            }
        }
    }
    (exact, strings, preferred)
}

/// The candidates that suit the arguments best. Of two with the same parameters, the one from the
/// earlier schema hides the other.
fn best_matches<'c>(
    candidates: Vec<&'c Arc<Object>>,
    given: &[Option<DataType>],
) -> Vec<(&'c Object, &'c Function)> {
    let accepts = |(wanted, given): (&DataType, &Option<DataType>)| {
        given
            .as_ref()
            .is_none_or(|given| given == wanted || can_cast(given, wanted, Coercion::Implicit))
    };
    let mut viable: Vec<(&Object, &Function)> = Vec::new();
    for (object, function) in candidates.into_iter().filter_map(|o| Some((&**o, o.function()?))) {
        if function.parameters.len() == given.len()
            && function.types().zip(given).all(accepts)
            && !viable.iter().any(|(_, earlier)| earlier.types().eq(function.types()))
        {
            viable.push((object, function));
        }
    }
    let best = viable.iter().map(|(_, function)| closeness(function.types(), given)).max();
    viable.retain(|(_, function)| Some(closeness(function.types(), given)) == best);
    viable
}
