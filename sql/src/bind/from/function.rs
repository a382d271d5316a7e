//! Functions in FROM. Each is lateral, whether or not it says so.

use freshet_expr::{Expr, Test};
use freshet_plan::Plan;
use freshet_types::{DataType, Field, Result, error};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Input;
use crate::bind::call::{Call, built_in_name};
use crate::bind::deferred::Deferred;
use crate::bind::expression::{FROM_FUNCTIONS, Site, integer, is_keyword, only_if};
use crate::bind::lower::Named;
use crate::bind::query::check_width;
use crate::bind::scope::Scope;
use crate::bind::{Binder, data_type};
use crate::parse::syntax::Name;

/// A function as an item of FROM.
pub(super) struct Function<'a> {
    pub name: &'a ast::ObjectName,
    pub arguments: &'a [FunctionArg],
    pub with_ordinality: bool,
    pub alias: Option<&'a ast::TableAlias>,
}

impl<'a> Function<'a> {
    /// The calls that run in step: those of ROWS FROM, or an `unnest` for each of several arrays.
    fn calls(&self) -> Result<Vec<Call<'a>>> {
        let mut calls = Vec::new();
        if self.name.0[0].as_ident().is_some_and(|name| is_keyword(name, "rows from")) {
            for argument in self.arguments {
                match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Function(function)))
                        if function.over.is_none() =>
                    {
                        calls.push(Call::of(function)?);
                    }
                    _ => return Err(error!(SyntaxError, "ROWS FROM takes only function calls")),
                }
            }
        } else {
            calls.push(Call::plain(self.name, self.arguments)?);
        }
        let mut split = Vec::new();
        for mut call in calls {
            if built_in_name(&call.path)? == "unnest" && call.arguments.len() > 1 {
                let arrays = std::mem::take(&mut call.arguments).into_iter();
                split.extend(arrays.map(|array| Call { arguments: vec![array], ..call.clone() }));
            } else {
                split.push(call);
            }
        }
        check_width(split.len()).map(|()| split)
    }

    /// The struct that a column definition list describes, as in `AS t (a int, b text)`.
    fn defined_row(&self) -> Result<Option<DataType>> {
        let columns = self.alias.map_or(&[][..], |alias| &alias.columns);
        if columns.iter().all(|column| column.data_type.is_none()) {
            return Ok(None);
        }
        let fields = columns.iter().map(|ast::TableAliasColumnDef { name, data_type }| {
            let Name { text, position } = name.into();
            let missing = || error!(SyntaxError, "column \"{text}\" needs a type").at(position);
            Ok(Field::new(&text, data_type::unmodified(data_type.as_ref().ok_or_else(missing)?)?))
        });
        let row = DataType::structure(fields.collect::<Result<_>>()?);
        row.check_size().map(|()| Some(row))
    }
}

impl<'a> Binder<'a> {
    pub(super) fn table_function(&mut self, function: &Function<'a>) -> Result<Input> {
        self.count_relations(1)?;
        let (calls, row) = (function.calls()?, function.defined_row()?);
        let names: Vec<String> =
            calls.iter().map(|c| c.path[c.path.len() - 1].text.clone()).collect();
        let mut values = Vec::new();
        for call in calls {
            let start = call.path[0].position;
            let value = self.table_call(call, row.clone());
            values.push(value.map_err(|e| e.at(start))?);
        }
        let (plan, results, ordinal) = self.run_in_step(values, &names)?;

        let mut columns = Named::new();
        let mut is_scalar = results.len() == 1;
        for result in results {
            let fields = match &result[..] {
                [(_, only)] => self.fields_of(only)?,
                _ => None,
            };
            is_scalar &= result.len() == 1 && fields.is_none();
            columns.extend(fields.unwrap_or(result));
        }
        // A lone value with no name of its own is called what the table is.
        if let Some(alias) = function.alias.filter(|_| is_scalar && columns[0].0 == names[0]) {
            columns[0].0 = Name::from(&alias.name).text;
        }
        columns.extend(function.with_ordinality.then(|| ("ordinality".to_owned(), ordinal)));
        check_width(columns.len())?;
        let field = |(name, expr): &(String, Expr)| Field::new(name, expr.data_type().clone());
        let fields: Vec<Field> = columns.iter().map(field).collect();
        let plan = plan.project(columns.into_iter().map(|(_, expr)| expr).collect());
        let scope = Scope::of_fields(&fields);
        let mut input = match function.alias {
            Some(alias) if row.is_some() => {
                Input { plan, scope: scope.named(Name::from(&alias.name).text, None) }
            }
            alias => Input { plan, scope: scope.named(names[0].clone(), None) }.aliased(alias)?,
        };
        input.scope.tables[0].is_scalar = is_scalar && !function.with_ordinality;
        Ok(input)
    }

    /// One call. With a `row` to give, it must be one of those that read JSON into any row.
    fn table_call(&mut self, mut call: Call<'a>, row: Option<DataType>) -> Result<Expr> {
        let name = built_in_name(&call.path)?;
        let is_record = matches!(
            name.as_str(),
            "json_to_record" | "jsonb_to_record" | "json_to_recordset" | "jsonb_to_recordset"
        );
        if is_record != row.is_some() {
            let rule = if is_record { "required" } else { "only allowed" };
            let message = format!("a column definition list is {rule} for functions returning");
            return Err(error!(SyntaxError, "{message} \"record\""));
        }
        if freshet_expr::AggregateFunction::is_aggregate(&name) {
            return Err(error!(
                GroupingError,
                "aggregate functions are not allowed in {FROM_FUNCTIONS}"
            ));
        }
        if let Some(last) = call.path.last_mut().filter(|_| is_record) {
            last.text = name.replace("_to_", "_populate_");
        }
        let scope = Scope::default();
        let site = Site::new(&scope, FROM_FUNCTIONS).with_subqueries();
        self.plain_call(&call, row.map(Expr::null), &site.with_sets(), &site)
    }

    /// A plan with the named columns of each call, and the number of the row. A scalar function
    /// is a set of one row.
    fn run_in_step(
        &mut self,
        values: Vec<Expr>,
        names: &[String],
    ) -> Result<(Plan, Vec<Named>, Expr)> {
        let is_set: Vec<bool> =
            values.iter().map(|v| self.deferred.is(v, Deferred::is_set)).collect();
        let (mut sets, scalars): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|value| self.deferred.is(value, Deferred::is_set));
        let mut plan = Plan::unit();
        if !scalars.is_empty() {
            plan = self.project(plan, scalars)?;
        }
        let mut scalars = plan.columns();
        let mut ordinal = Expr::constant(freshet_types::Datum::Int(1), DataType::Int8);
        let mut columns = Vec::new();
        if !sets.is_empty() {
            if !scalars.is_empty() {
                sets.push(self.series(integer(1), integer(1))?);
            }
            (plan, columns) = self.project_set(plan, &sets)?;
            ordinal = Expr::column(plan.width() - 1, DataType::Int8);
            let is_first = columns[columns.len() - 1][0].1.clone().test(Test::IsNotNull);
            scalars = scalars.into_iter().map(|value| only_if(is_first.clone(), value)).collect();
        }
        let (mut columns, mut scalars) = (columns.into_iter(), scalars.into_iter());
        let results = is_set.into_iter().zip(names).filter_map(|(is_set, name)| match is_set {
            true => columns.next(),
            false => Some(vec![(name.clone(), scalars.next()?)]),
        });
        Ok((plan, results.collect(), ordinal))
    }
}
