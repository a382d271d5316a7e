//! Window functions and their frames. The names in this file are part of the data format.

use freshet_expr::{AggregateFunction, Expr};
use freshet_types::DataType;
use freshet_types::datetime::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Plan, SortKey};

/// Calls that share one partitioning and one order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The rows to compute over.
    pub input: Box<Plan>,
    /// The columns whose values make a partition; none for one partition of all rows.
    pub partition: Vec<usize>,
    /// The order within a partition. Rows that it leaves equal are *peers*.
    pub order: Vec<SortKey>,
    /// Columns that order peers, ascending. In a view, optimization fills it with a key of the input.
    pub ties: Vec<usize>,
    /// What to compute for each row.
    pub calls: Vec<WindowCall>,
}

/// One window function applied to columns of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowCall {
    /// The function.
    pub function: WindowFunction,
    /// Its arguments. Counts and offsets are integers; a default has the type of the value.
    pub arguments: Vec<usize>,
    /// For an aggregate, a boolean column that must be true for a row to count.
    pub filter: Option<usize>,
    /// Whether `lag`, `lead` and the `*_value` functions pass over NULLs.
    pub ignore_nulls: bool,
    /// The rows that an aggregate or a `*_value` function sees.
    pub frame: Frame,
}

/// What is computed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are SQL's functions")]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    /// Takes a value, then perhaps an offset, then perhaps a default.
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Aggregate(AggregateFunction),
}

impl WindowCall {
    /// The type of the result, given those of the input's columns.
    pub fn result_type(&self, input: &[DataType]) -> DataType {
        use WindowFunction::*;
        match &self.function {
            RowNumber | Rank | DenseRank => DataType::Int8,
            PercentRank | CumeDist => DataType::Float8,
            Ntile => DataType::Int4,
            Lag | Lead | FirstValue | LastValue | NthValue => input[self.arguments[0]].clone(),
            Aggregate(function) => function.result_type().clone(),
        }
    }
}

/// A stretch of a partition, relative to the current row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// What its offsets count.
    pub units: FrameUnits,
    /// Where it starts.
    pub start: FrameBound,
    /// Where it ends.
    pub end: FrameBound,
    /// What is left out of it.
    pub exclusion: FrameExclusion,
    /// For adding an interval to a `timestamptz`.
    pub zone: TimeZone,
}

/// What a frame's offsets count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameUnits {
    /// Rows.
    Rows,
    /// The distance in the value of the one ordering column.
    Range,
    /// Groups of peers.
    Groups,
    /// The frame is the row's session: a run of rows, each less than a gap after the one before in
    /// the one ordering column. Both offsets are that gap, typed as for [`FrameUnits::Range`].
    Session,
}

/// One end of a frame. An offset refers to no column, and is a bigint, except that a RANGE over
/// numerics has a numeric, over floats a double, and over dates, times and intervals an interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are SQL's words")]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

/// The rows that EXCLUDE takes out of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are SQL's words")]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}
