//! The operators of EMIT ON WINDOW CLOSE. The names in this file are part of the data format.

use freshet_expr::Expr;
use freshet_types::Datum;
use serde::{Deserialize, Serialize};

use crate::{Aggregate, Plan, Watermark, Window, WindowCall, WindowFunction};

/// Holds the input's rows back, and gives each once, when a column's watermark has passed it. A row
/// that is retracted before then is never given, and nor is one with NULL there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Close {
    /// The rows to hold.
    pub input: Box<Plan>,
    /// A column of the input that has a watermark.
    pub column: usize,
}

impl Close {
    /// The watermark that it waits for.
    pub fn watermark(&self) -> Watermark {
        self.input.watermarks().swap_remove(self.column).expect("a closing column has a watermark")
    }

    /// Its input, if that is an aggregate which can keep its own groups until they close.
    pub fn aggregate(&self) -> Option<&Aggregate> {
        match &*self.input {
            Plan::Aggregate(aggregate) if self.column == 0 => Some(aggregate),
            _ => None,
        }
    }
}

impl Window {
    /// The watermark of the first ordering column, if that ascends.
    pub fn order_watermark(&self) -> Option<Watermark> {
        let first = self.order.first().filter(|key| !key.descending)?;
        self.input.watermarks().swap_remove(first.column)
    }

    /// For `lag` and `lead`, how many rows ahead they look, if that is constant. NULL looks at none.
    pub fn offset(&self, call: &WindowCall) -> Option<i64> {
        let sign = if call.function == WindowFunction::Lag { -1 } else { 1 };
        self.count(call).map(|count| sign * count)
    }

    /// The second argument of `lag`, `lead` or `nth_value` if it is constant, with 0 for NULL.
    pub fn count(&self, call: &WindowCall) -> Option<i64> {
        let Some(&column) = call.arguments.get(1) else { return Some(1) };
        self.input.constant(column).map(|count| Watermark::units(count).unwrap_or(0))
    }
}

impl Plan {
    /// The value that a column holds in every row, if that is plain to see.
    pub fn constant(&self, column: usize) -> Option<Datum<'_>> {
        match self {
            Plan::Project { input, outputs } => match &outputs[column] {
                Expr::Column { index, .. } => input.constant(*index),
                other => other.as_constant(),
            },
            Plan::Filter { .. }
            | Plan::TopN(_)
            | Plan::Window(_)
            | Plan::Close(_)
            | Plan::ClosingWindow(_) => {
                let input = self.inputs()[0];
                (column < input.width()).then(|| input.constant(column))?
            }
            _ => None,
        }
    }
}
