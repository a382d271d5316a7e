//! Where an expression stands, which decides what it may refer to and contain.

use freshet_types::{Error, Result, error};

use crate::bind::call::NamedWindow;
use crate::bind::scope::Scope;

/// The clause of the arguments of an aggregate.
pub const AGGREGATE_ARGUMENTS: &str = "aggregate arguments";
/// The clause of the arguments of a window function.
pub const WINDOW_ARGUMENTS: &str = "window function arguments";
/// The clause of the arguments of a function in FROM.
pub const FROM_FUNCTIONS: &str = "functions in FROM";

pub(super) const MOVE_TO_FROM: &str =
    "You might be able to move the set-returning function into a LATERAL FROM item.";

/// The place of an expression.
#[derive(Clone, Copy)]
pub struct Site<'s> {
    pub scope: &'s Scope,
    /// The clause, as errors name it.
    pub clause: &'static str,
    pub allows_subqueries: bool,
    pub allows_aggregates: bool,
    pub allows_sets: bool,
    /// Those of the WINDOW clause, where window functions are allowed.
    pub windows: Option<&'s [NamedWindow]>,
}

impl<'s> Site<'s> {
    /// A place for plain expressions only.
    pub fn new(scope: &'s Scope, clause: &'static str) -> Site<'s> {
        let (allows_subqueries, allows_aggregates, allows_sets) = (false, false, false);
        Site { scope, clause, allows_subqueries, allows_aggregates, allows_sets, windows: None }
    }

    /// What is bound here must reach a plan through the binder's `project`, `filter` or
    /// `values_plan`. The same goes for the other permissions.
    pub fn with_subqueries(self) -> Site<'s> {
        Site { allows_subqueries: true, ..self }
    }

    pub fn with_aggregates(self) -> Site<'s> {
        Site { allows_aggregates: true, ..self }
    }

    pub fn with_sets(self) -> Site<'s> {
        Site { allows_sets: true, ..self }
    }

    pub fn check_subquery(&self) -> Result<()> {
        match self.allows_subqueries {
            true => Ok(()),
            false => Err(error!(FeatureNotSupported, "cannot use subquery in {}", self.clause)),
        }
    }

    pub fn check_set(&self) -> Result<()> {
        let contained = |kind| {
            let message = format!("{kind} function calls cannot contain set-returning");
            error!(FeatureNotSupported, "{message} function calls").with_hint(MOVE_TO_FROM)
        };
        Err(match self.clause {
            _ if self.allows_sets => return Ok(()),
            AGGREGATE_ARGUMENTS => contained("aggregate"),
            WINDOW_ARGUMENTS => contained("window"),
            FROM_FUNCTIONS => {
                error!(
                    FeatureNotSupported,
                    "set-returning functions must appear at top level of FROM"
                )
            }
            clause => {
                error!(FeatureNotSupported, "set-returning functions are not allowed in {clause}")
            }
        })
    }

    /// The named windows, if a window function may stand here.
    pub fn check_window(&self) -> Result<&'s [NamedWindow]> {
        self.windows.ok_or_else(|| -> Error {
            match self.clause {
                AGGREGATE_ARGUMENTS => {
                    let message = "aggregate function calls cannot contain window function calls";
                    error!(GroupingError, "{message}")
                }
                WINDOW_ARGUMENTS => {
                    error!(WindowingError, "window function calls cannot be nested")
                }
                clause => error!(WindowingError, "window functions are not allowed in {clause}"),
            }
        })
    }
}
