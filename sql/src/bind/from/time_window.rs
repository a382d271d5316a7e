//! TUMBLE and HOP: a relation's rows, each with the bounds of a window that holds its time.
//!
//! Both are spelled out in ordinary operators. Every bound is a non-decreasing function of the
//! time, with lengths in microseconds, so it has a watermark wherever the time has one.

use freshet_expr::{Coercion, Expr, OnError, SetFunction, evaluate};
use freshet_plan::{Plan, SetCall};
use freshet_types::datetime::{TimeZone, from_unix_micros};
use freshet_types::{DataType, Datum, Error, Interval, Result, error, row};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Input;
use super::function::Function;
use crate::bind::expression::Site;
use crate::bind::query::check_width;
use crate::bind::scope::{Column, Scope};
use crate::bind::{Binder, name, refuse};
use crate::parse::syntax::{Name, Path};

/// HOP copies a row once for each window that holds it.
const MAX_WINDOWS_PER_ROW: i64 = 10_000;

/// Which of the two functions it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Windowing {
    Tumble,
    Hop,
}

/// Where windows lie, in microseconds.
struct Grid {
    /// From the start of one to the start of the next.
    slide: i64,
    size: i64,
    /// How long after the Unix epoch one starts.
    offset: i64,
}

impl Windowing {
    /// The one that `function` calls, if any.
    pub fn of(function: &Function) -> Option<Windowing> {
        match name::split(&name::path(function.name).ok()?).ok()? {
            (None, "tumble") => Some(Windowing::Tumble),
            (None, "hop") => Some(Windowing::Hop),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Windowing::Tumble => "TUMBLE",
            Windowing::Hop => "HOP",
        }
    }

    /// What its intervals are called. The last may be left out.
    fn lengths(self) -> &'static [&'static str] {
        match self {
            Windowing::Tumble => &["size", "offset"],
            Windowing::Hop => &["slide", "size", "offset"],
        }
    }

    fn misuse(self, problem: &str) -> Error {
        let (name, lengths) = (self.name(), self.lengths());
        let required = lengths[..lengths.len() - 1].join(", ");
        error!(SyntaxError, "{problem}")
            .with_hint(format!("Write {name}(relation, column, {required} [, offset])."))
    }
}

impl<'a> Binder<'a> {
    pub(super) fn time_window(&mut self, kind: Windowing, call: &Function<'a>) -> Result<Input> {
        let start = name::start(&name::path(call.name)?);
        self.windowed(kind, call).map_err(|error| error.at(start))?.aliased(call.alias)
    }

    fn windowed(&mut self, kind: Windowing, call: &Function<'a>) -> Result<Input> {
        let function = kind.name();
        refuse(&[(call.with_ordinality, &format!("WITH ORDINALITY after {function}"))])?;
        let arguments = call.arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(written)) => Ok(written),
            _ => Err(kind.misuse(&format!("{function} takes its arguments by position"))),
        });
        let arguments: Vec<&ast::Expr> = arguments.collect::<Result<_>>()?;
        let most = kind.lengths().len();
        let (relation, column, lengths) = match &arguments[..] {
            [relation, column, lengths @ ..] if (most - 1..=most).contains(&lengths.len()) => {
                (dotted_name(relation), dotted_name(column), lengths)
            }
            _ => return Err(kind.misuse(&format!("wrong number of arguments for {function}"))),
        };
        let relation = relation.ok_or_else(|| {
            error!(SyntaxError, "the first argument of {function} must name a relation")
                .with_hint("Give a subquery a name in a WITH clause.")
        })?;
        let Input { plan, mut scope } = self.relation(&relation)?;
        let time = time_column(kind, &scope, &column.unwrap_or_default())?;
        let grid = self.grid(kind, lengths)?;
        self.count_relations(1)?;
        let plan = match kind {
            Windowing::Tumble => grid.tumble(plan, time)?,
            Windowing::Hop => grid.hop(plan, time)?,
        };
        let bounds = plan.columns().split_off(scope.width);
        for (name, expr) in ["window_start", "window_end"].into_iter().zip(bounds) {
            scope.columns.push(Column { name: name.to_owned(), expr, hidden: false });
        }
        check_width(scope.columns.len())?;
        scope.width = plan.width();
        // A table's key no longer identifies a row of HOP, so only TUMBLE still reads that table.
        let table = scope.tables.swap_remove(0);
        let object = table.object.filter(|_| kind == Windowing::Tumble);
        Ok(Input { plan, scope: scope.named(table.name, object) })
    }

    fn grid(&mut self, kind: Windowing, written: &[&'a ast::Expr]) -> Result<Grid> {
        let mut lengths = Vec::new();
        for (written, role) in written.iter().zip(kind.lengths()) {
            let length = self.window_length(kind, role, written);
            lengths.push(length.map_err(|error| error.at(self.locate.start(written)))?);
        }
        if kind == Windowing::Tumble {
            lengths.insert(0, lengths[0]);
        }
        let (slide, size) = (lengths[0], lengths[1]);
        if size % slide != 0 {
            let message = "the size of HOP must be a whole multiple of its slide";
            return Err(error!(InvalidParameterValue, "{message}")
                .with_hint("The slide comes first: HOP(relation, column, slide, size)."));
        }
        if size / slide > MAX_WINDOWS_PER_ROW {
            let count = size / slide;
            return Err(error!(ProgramLimitExceeded, "HOP would put each row in {count} windows")
                .with_detail(format!("The limit is {MAX_WINDOWS_PER_ROW}."))
                .with_hint("Use a longer slide, or a window function with a RANGE frame."));
        }
        Ok(Grid { slide, size, offset: lengths.get(2).map_or(0, |offset| offset % slide) })
    }

    /// A constant interval in microseconds, a month being 30 days.
    fn window_length(&mut self, kind: Windowing, role: &str, text: &'a ast::Expr) -> Result<i64> {
        let (function, scope) = (kind.name(), Scope::default());
        let invalid =
            |rule| error!(InvalidParameterValue, "the {role} of {function} must be {rule}");
        let operand = self.operand(text, &Site::new(&scope, "the arguments of a time window"))?;
        let length = self.argument_of(function, operand, &DataType::Interval)?;
        let varies = |node: &Expr| matches!(node, Expr::Parameter { .. } | Expr::Outer { .. });
        if length.any(&varies) || length.any(&Expr::needs_environment) || !length.is_immutable() {
            return Err(invalid("a constant"));
        }
        let mut packed = Vec::new();
        evaluate(&[length], &mut packed, &mut OnError::Raise)?;
        let micros = match row::datum(&packed, 0) {
            Datum::Interval(length) if !length.is_infinite() => length.span_micros(),
            _ => return Err(invalid("a finite interval")),
        };
        if micros <= 0 && role != "offset" {
            return Err(invalid("greater than zero"));
        }
        i64::try_from(micros).map_err(|_| error!(DatetimeFieldOverflow, "interval out of range"))
    }
}

fn dotted_name(written: &ast::Expr) -> Option<Path> {
    match written {
        ast::Expr::Identifier(name) => Some(vec![name.into()]),
        ast::Expr::CompoundIdentifier(names) => Some(names.iter().map(Name::from).collect()),
        _ => None,
    }
}

/// The column that `path` names, as a timestamp with or without a zone.
fn time_column(kind: Windowing, scope: &Scope, path: &[Name]) -> Result<Expr> {
    let function = kind.name();
    let Some((name, qualifier)) = path.split_last() else {
        return Err(error!(SyntaxError, "the second argument of {function} must name a column")
            .with_hint("Compute the time in a WITH query."));
    };
    let Some(Column { expr, .. }) = scope.find(qualifier, name)? else {
        let error = error!(UndefinedColumn, "column \"{}\" does not exist", name::dotted(path));
        return Err(error.at(name::start(path)));
    };
    match expr.data_type() {
        DataType::Timestamp | DataType::Timestamptz => Ok(expr.clone()),
        DataType::Date => {
            expr.clone().cast(&DataType::Timestamp, Coercion::Implicit, &TimeZone::UTC)
        }
        other => Err(error!(DatatypeMismatch, "{function} cannot take a column of type {other}")
            .with_hint("Convert it to a timestamp in a WITH query, as with to_timestamp().")
            .at(name::start(path))),
    }
}

impl Grid {
    /// The start of the last window that holds `time`.
    fn last_start(&self, time: Expr) -> Result<Expr> {
        let (origin, data_type) = (from_unix_micros(self.offset)?, time.data_type().clone());
        let origin = match data_type {
            DataType::Timestamptz => Datum::Timestamptz(origin),
            _ => Datum::Timestamp(origin),
        };
        let arguments = vec![interval(self.slide), time, Expr::constant(origin, data_type)];
        Expr::function("date_bin", arguments, &TimeZone::UTC)
    }

    /// `columns` of `plan`, and then the bounds of the window that begins at `start`.
    fn with_bounds(&self, plan: Plan, mut columns: Vec<Expr>, start: Expr) -> Result<Plan> {
        columns.extend([start.clone(), moved(start, "+", self.size)?]);
        Ok(plan.project(columns))
    }

    fn tumble(&self, plan: Plan, time: Expr) -> Result<Plan> {
        let columns = plan.columns();
        self.with_bounds(plan, columns, self.last_start(time)?)
    }

    fn hop(&self, plan: Plan, time: Expr) -> Result<Plan> {
        let (columns, last) = (plan.columns(), self.last_start(time)?);
        let first = moved(last.clone(), "-", self.size - self.slide)?;
        let start = Expr::column(columns.len() + 3, last.data_type().clone());
        let series = [first, last, interval(self.slide)];
        let types = series.each_ref().map(|argument| Some(argument.data_type().clone()));
        let call = SetCall {
            function: SetFunction::resolve("generate_series", &types, &TimeZone::UTC)?,
            arguments: (columns.len()..).take(series.len()).collect(),
        };
        let input = Box::new(plan.project([&columns[..], &series].concat()));
        self.with_bounds(Plan::ProjectSet { input, calls: vec![call] }, columns, start)
    }
}

fn moved(time: Expr, operator: &str, micros: i64) -> Result<Expr> {
    Expr::operator(operator, vec![time, interval(micros)], &TimeZone::UTC)
}

fn interval(micros: i64) -> Expr {
    Expr::constant(Datum::Interval(Interval { months: 0, days: 0, micros }), DataType::Interval)
}
