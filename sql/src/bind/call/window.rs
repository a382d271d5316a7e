//! Window functions, and the windows that they run over.

use freshet_expr::{AggregateFunction, Expr, common_type};
use freshet_plan::{Frame, SortKey, WindowCall, WindowFunction};
use freshet_types::{DataType, Error, Result, error};
use sqlparser::ast::{self, NamedWindowExpr, NullTreatment, WindowType};

use super::Call;
use crate::bind::Binder;
use crate::bind::coerce::Operand;
use crate::bind::deferred::Deferred;
use crate::bind::expression::{Site, WINDOW_ARGUMENTS};
use crate::bind::locate::WindowText;
use crate::bind::query::{check_equality, check_ordering, check_width, sort_item};
use crate::parse::syntax::Name;

/// One definition in a WINDOW clause.
pub struct NamedWindow {
    name: String,
    window: Window,
}

#[derive(Clone, Default)]
struct Window {
    partition: Vec<Expr>,
    order: Vec<(Expr, SortKey)>,
    frame: Option<Frame>,
}

/// A function that is no aggregate, with the least and the most arguments that it takes.
fn named(name: &str) -> Option<(WindowFunction, usize, usize)> {
    use WindowFunction::*;
    Some(match name {
        "row_number" => (RowNumber, 0, 0),
        "rank" => (Rank, 0, 0),
        "dense_rank" => (DenseRank, 0, 0),
        "percent_rank" => (PercentRank, 0, 0),
        "cume_dist" => (CumeDist, 0, 0),
        "ntile" => (Ntile, 1, 1),
        "lag" => (Lag, 1, 3),
        "lead" => (Lead, 1, 3),
        "first_value" => (FirstValue, 1, 1),
        "last_value" => (LastValue, 1, 1),
        "nth_value" => (NthValue, 2, 2),
        _ => return None,
    })
}

pub(super) fn is_window_function(name: &str) -> bool {
    named(name).is_some()
}

pub(super) fn needs_over(name: &str) -> Error {
    let error = error!(WrongObjectType, "window function {name} requires an OVER clause");
    match name {
        "first_value" | "last_value" => {
            error.with_hint(format!("As an aggregate it is {name}(value ORDER BY key)."))
        }
        _ => error,
    }
}

impl<'a> Binder<'a> {
    /// The windows of a WINDOW clause. Each may build on those before it.
    pub fn named_windows(
        &mut self,
        written: &'a [ast::NamedWindowDefinition],
        site: &Site,
    ) -> Result<Vec<NamedWindow>> {
        check_width(written.len())?;
        let mut windows: Vec<NamedWindow> = Vec::new();
        for ast::NamedWindowDefinition(name, definition) in written {
            let Name { text: name, position } = name.into();
            let NamedWindowExpr::WindowSpec(spec) = definition else {
                return Err(
                    error!(SyntaxError, "a window definition needs parentheses").at(position)
                );
            };
            let text = self.locate.window(position, "as");
            if windows.iter().any(|other| other.name == name) {
                return Err(
                    error!(WindowingError, "window \"{name}\" is already defined").at(text.start)
                );
            }

            let window = self.window(spec, text, &windows, site)?;
            windows.push(NamedWindow { name, window });
        }
        Ok(windows)
    }

    pub(super) fn window_function(
        &mut self,
        name: &str,
        call: &Call<'a>,
        over: &'a WindowType,
        site: &Site,
    ) -> Result<Expr> {
        let inner = Site { clause: WINDOW_ARGUMENTS, allows_sets: false, windows: None, ..*site };
        let named_windows = site.check_window()?;
        let operands = self.arguments(name, call, &inner)?;
        let (function, mut inputs) = self.resolve_window_function(name, call, operands)?;
        let arguments = (0..inputs.len()).collect();
        let filter =
            self.aggregate_filter(call, &mut inputs, Site { clause: "FILTER", ..inner })?;
        let Window { partition, order, frame } = match over {
            WindowType::NamedWindow(name) => self.copy_window(&name.into(), named_windows)?,
            WindowType::WindowSpec(spec) => {
                let text = self.locate.window(call.path[0].position, "over");
                self.window(spec, text, named_windows, site)?
            }
        };
        let mut add = |input| {
            inputs.push(input);
            inputs.len() - 1
        };
        let partition = partition.into_iter().map(&mut add).collect();
        let order =
            order.into_iter().map(|(expr, key)| SortKey { column: add(expr), ..key }).collect();
        let call = WindowCall {
            function,
            arguments,
            filter,
            ignore_nulls: call.nulls == Some(NullTreatment::IgnoreNulls),
            frame: frame.unwrap_or_else(|| self.default_frame()),
        };
        let types: Vec<DataType> = inputs.iter().map(|input| input.data_type().clone()).collect();
        let result = call.result_type(&types);
        self.deferred.defer(Deferred::Window { partition, order, call }, inputs, result)
    }

    fn resolve_window_function(
        &mut self,
        name: &str,
        call: &Call<'a>,
        mut operands: Vec<Operand<'a>>,
    ) -> Result<(WindowFunction, Vec<Expr>)> {
        let own = named(name);
        if own.is_none() && !AggregateFunction::is_aggregate(name) {
            self.call_function(name, operands)?;
            let message = "is not a window function nor an aggregate function";
            return Err(error!(WrongObjectType, "OVER specified, but {name} {message}"));
        }
        let problem = match call {
            Call { within_group: [_, ..], .. } => {
                &format!("OVER is not supported for ordered-set aggregate {name}")
            }
            Call { distinct: true, .. } => "DISTINCT is not implemented for window functions",
            Call { order: [_, ..], .. } => {
                "aggregate ORDER BY is not implemented for window functions"
            }
            Call { filter: Some(_), .. } if own.is_some() => {
                "FILTER is not implemented for non-aggregate window functions"
            }
            _ => "",
        };
        if !problem.is_empty() {
            return Err(error!(FeatureNotSupported, "{problem}"));
        }
        let Some((function, least, most)) = own else {
            let (function, arguments) = self.resolve_aggregate(name, call, operands)?;
            return Ok((WindowFunction::Aggregate(function), arguments));
        };
        self.settle_rows(&mut operands)?;
        let given = self.types_of(&operands);
        let count_at = usize::from(function != WindowFunction::Ntile);
        if count_at == 0 || most == 0 {
            call.refuse_null_treatment(name)?;
        }
        let values = given.iter().step_by(2).cloned().collect::<Vec<_>>();
        let is_count = matches!(
            given.get(count_at),
            None | Some(None | Some(DataType::Int2 | DataType::Int4))
        );
        let value = common_type(name, &values).ok();
        let Some(value) = value.filter(|_| is_count && (least..=most).contains(&given.len()))
        else {
            return Err(undefined(name, &given));
        };
        let wanted = [value.clone(), DataType::Int4, value];
        Ok((function, self.coerce_all(operands, &wanted[1 - count_at..])?))
    }

    fn copy_window(&mut self, name: &Name, windows: &[NamedWindow]) -> Result<Window> {
        let Some(NamedWindow { window, .. }) = windows.iter().find(|w| w.name == name.text) else {
            let error = error!(UndefinedObject, "window \"{}\" does not exist", name.text);
            return Err(error.at(name.position));
        };
        let keys = window.partition.iter().chain(window.order.iter().map(|(expr, _)| expr));
        self.count_copy(keys.map(crate::bind::weight).sum()).map(|()| window.clone())
    }

    fn window(
        &mut self,
        spec: &'a ast::WindowSpec,
        text: WindowText,
        windows: &[NamedWindow],
        site: &Site,
    ) -> Result<Window> {
        let ast::WindowSpec { window_name, partition_by, order_by, window_frame } = spec;
        check_width(partition_by.len() + order_by.len())?;
        let mut window = Window::default();
        if let Some(name) = window_name.as_ref().map(Name::from) {
            window = self.copy_window(&name, windows)?;
            check_inherited(&name.text, &window, spec).map_err(|error| error.at(text.start))?;
        }
        let site =
            Site { clause: "window definitions", allows_sets: false, windows: None, ..*site };
        for written in partition_by {
            let key = self.expression(written, &site)?;
            check_equality(key.data_type())
                .map_err(|error| error.at(self.locate.start(written)))?;
            window.partition.push(key);
        }
        for item in order_by {
            let (written, key) = sort_item(item)?;
            let expr = self.expression(written, &site)?;
            check_ordering(expr.data_type())
                .map_err(|error| error.at(self.locate.start(written)))?;
            window.order.push((expr, key));
        }
        if let Some(frame) = window_frame {
            let keys: Vec<_> = window.order.iter().map(|(expr, _)| expr.data_type()).collect();
            window.frame =
                Some(self.frame(frame, text, &keys, site.scope).map_err(|e| e.at(text.start))?);
        }
        Ok(window)
    }
}

fn check_inherited(name: &str, base: &Window, spec: &ast::WindowSpec) -> Result<()> {
    let clause = if !spec.partition_by.is_empty() {
        "PARTITION BY"
    } else if !spec.order_by.is_empty() && !base.order.is_empty() {
        "ORDER BY"
    } else if base.frame.is_some() {
        return Err(error!(
            WindowingError,
            "cannot copy window \"{name}\" because it has a frame clause"
        ));
    } else {
        return Ok(());
    };
    Err(error!(WindowingError, "cannot override {clause} clause of window \"{name}\""))
}

fn undefined(name: &str, given: &[Option<DataType>]) -> Error {
    let type_name =
        |given: &Option<DataType>| given.as_ref().map_or("unknown".to_owned(), DataType::to_string);
    let types: Vec<String> = given.iter().map(type_name).collect();
    error!(UndefinedFunction, "function {name}({}) does not exist", types.join(", ")).with_hint(
        "No function matches the given name and argument types. \
         You might need to add explicit type casts.",
    )
}
