//! The expression tree, and the ways to build one.
//!
//! Every node is typed, and every argument already has the representation that its function
//! reads. A node that depends on the time zone holds it, so evaluation needs no session. Walks
//! recurse, so whoever builds a tree from users' input bounds its depth.

use freshet_types::datetime::{DateOrder, TimeZone};
use freshet_types::{DataType, Datum, Modifier, Result, Row, row};
use serde::{Deserialize, Serialize};

use crate::cast::{self, Coercion};
use crate::{Function, Surroundings, resolve_function, resolve_operator};

/// A typed scalar expression over the columns of one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    /// A column of the input row.
    Column {
        /// Its position, from 0.
        index: usize,
        /// Its type.
        data_type: DataType,
    },
    /// A value.
    Constant {
        /// The value, as a packed row of one column.
        value: Row,
        /// Its type.
        data_type: DataType,
    },
    /// A parameter of a prepared statement, replaced by [`Expr::bind_parameters`].
    Parameter {
        /// Its position, from 0: `$1` is 0.
        index: usize,
        /// Its type.
        data_type: DataType,
    },
    /// An argument of the subquery that this is in: the same for all rows of one run of it.
    Outer {
        /// Its position among the arguments of the nearest enclosing subquery, from 0.
        index: usize,
        /// Its type.
        data_type: DataType,
    },
    /// A function or an operator, made by [`crate::Overload::call`].
    Call {
        /// What is called.
        function: Function,
        /// What it is given.
        arguments: Vec<Expr>,
        /// The type of the result.
        data_type: DataType,
        /// The time zone, if the result depends on it.
        zone: Option<TimeZone>,
        /// Set by [`Expr::bind_environment`].
        #[serde(skip)]
        surroundings: Surroundings,
    },
    /// A conversion, made by [`Expr::cast`].
    Cast {
        /// What is converted.
        input: Box<Expr>,
        /// The type it becomes.
        data_type: DataType,
        /// The time zone, if the result depends on it.
        zone: Option<TimeZone>,
        /// How a date is read from text, if that was set by [`Expr::with_date_order`].
        date_order: Option<DateOrder>,
        /// Set by [`Expr::bind_environment`].
        #[serde(skip)]
        surroundings: Surroundings,
    },
    /// A searched CASE. All its results have one type.
    Case {
        /// Each condition with its result.
        branches: Vec<(Expr, Expr)>,
        /// The result when no condition is true.
        otherwise: Box<Expr>,
    },
    /// The first of these that is not NULL. There is at least one, and all have one type.
    Coalesce(Vec<Expr>),
    /// Three-valued AND, from left to right; true if empty.
    And(Vec<Expr>),
    /// Three-valued OR, from left to right; false if empty.
    Or(Vec<Expr>),
}

/// An inequality between two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants name their operators")]
pub enum Comparison {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A test that is written after its operand and never gives NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are SQL's words")]
pub enum Test {
    IsNull,
    IsNotNull,
    IsTrue,
    IsNotTrue,
    IsFalse,
    IsNotFalse,
    IsUnknown,
    IsNotUnknown,
}

impl Test {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Test::IsNull => "IS NULL",
            Test::IsNotNull => "IS NOT NULL",
            Test::IsTrue => "IS TRUE",
            Test::IsNotTrue => "IS NOT TRUE",
            Test::IsFalse => "IS FALSE",
            Test::IsNotFalse => "IS NOT FALSE",
            Test::IsUnknown => "IS UNKNOWN",
            Test::IsNotUnknown => "IS NOT UNKNOWN",
        }
    }
}

impl Expr {
    /// A column of the input row.
    pub fn column(index: usize, data_type: DataType) -> Expr {
        Expr::Column { index, data_type }
    }

    /// A value of this type.
    pub fn constant(value: Datum<'_>, data_type: DataType) -> Expr {
        Expr::Constant { value: Row::pack([value]), data_type }
    }

    /// The NULL of a type.
    pub fn null(data_type: DataType) -> Expr {
        Expr::constant(Datum::Null, data_type)
    }

    /// TRUE or FALSE.
    pub fn boolean(value: bool) -> Expr {
        Expr::constant(Datum::Bool(value), DataType::Bool)
    }

    /// A parameter: `$1` has the index 0.
    pub fn parameter(index: usize, data_type: DataType) -> Expr {
        Expr::Parameter { index, data_type }
    }

    /// Resolves and calls a function on arguments whose types are all known.
    pub fn function(name: &str, arguments: Vec<Expr>, zone: &TimeZone) -> Result<Expr> {
        resolve_function(name, &known_types(&arguments))?.call(arguments, zone)
    }

    /// Resolves and calls an operator on operands whose types are all known.
    pub fn operator(name: &str, operands: Vec<Expr>, zone: &TimeZone) -> Result<Expr> {
        resolve_operator(name, &known_types(&operands))?.call(operands, zone)
    }

    /// The conjunction of boolean expressions, flattened. One operand stands for itself.
    pub fn and(operands: impl IntoIterator<Item = Expr>) -> Expr {
        let mut flat: Vec<Expr> = operands.into_iter().flat_map(Expr::into_conjuncts).collect();
        match flat.len() {
            0 => Expr::boolean(true),
            1 => flat.remove(0),
            _ => Expr::And(flat),
        }
    }

    /// The disjunction of boolean expressions, flattened. One operand stands for itself.
    pub fn or(operands: impl IntoIterator<Item = Expr>) -> Expr {
        let mut flat = Vec::new();
        for operand in operands {
            match operand {
                Expr::Or(inner) => flat.extend(inner),
                other => flat.push(other),
            }
        }
        match flat.len() {
            0 => Expr::boolean(false),
            1 => flat.remove(0),
            _ => Expr::Or(flat),
        }
    }

    /// NOT of a boolean expression.
    pub fn negate(self) -> Expr {
        Expr::internal("NOT", vec![self], DataType::Bool)
    }

    /// `self IS ...`. Except for the tests of NULL, `self` must be boolean. A struct is NULL if
    /// all its fields are, and NOT NULL if none is.
    pub fn test(self, test: Test) -> Expr {
        Expr::internal(test.name(), vec![self], DataType::Bool)
    }

    /// Whether the value itself is NULL, which for a struct is not what IS NULL asks.
    pub fn is_null_datum(self) -> Expr {
        match self.data_type() {
            DataType::Struct(_) => Expr::internal("is_null", vec![self], DataType::Bool),
            _ => self.test(Test::IsNull),
        }
    }

    /// This value of a scalar subquery, but an error if the subquery gave a `count` of rows over 1.
    pub fn only_row(self, count: Expr) -> Expr {
        let data_type = self.data_type().clone();
        Expr::internal("only_row", vec![self, count], data_type)
    }

    /// Converts to `target`, if `coercion` allows it. A cast to the same type changes nothing.
    pub fn cast(self, target: &DataType, coercion: Coercion, zone: &TimeZone) -> Result<Expr> {
        let source = self.data_type();
        if source == target {
            return Ok(self);
        }
        if !cast::can_cast(source, target, coercion) {
            return Err(cast::impossible(source, target));
        }
        let zone = cast::uses_zone(source, target).then(|| zone.clone());
        let is_read = cast::is_string(source) && target.element().is_some();
        let (input, data_type) = (Box::new(self), target.clone());
        let surroundings = Surroundings::default();
        let cast = Expr::Cast { input, data_type, zone, date_order: None, surroundings };
        Ok(if is_read { cast.looked_up() } else { cast })
    }

    /// Makes the casts from strings in this expression read dates in this order, not month first.
    pub fn with_date_order(mut self, order: Option<DateOrder>) -> Expr {
        self.rewrite(&mut |node| {
            if let Expr::Cast { input, data_type, date_order, .. } = node
                && cast::reads_dates(input.data_type(), data_type)
            {
                *date_order = order;
            }
        });
        self
    }

    /// Rounds or pads a value, or an array's elements, to fit a modifier. A string that is too long
    /// is cut by an explicit cast, and is otherwise an error unless only spaces are lost.
    pub fn fit(self, modifier: &Modifier, coercion: Coercion) -> Expr {
        let data_type = self.data_type().clone();
        let (name, arguments) = match *modifier {
            Modifier::Length(length) => {
                let may_cut = Expr::boolean(coercion == Coercion::Explicit);
                ("fit_length", vec![self, integer(length.into()), may_cut])
            }
            Modifier::Numeric { precision, scale } => {
                ("fit_numeric", vec![self, integer(precision.into()), integer(scale.into())])
            }
            Modifier::Precision(digits) => ("fit_precision", vec![self, integer(digits.into())]),
        };
        Expr::internal(name, arguments, data_type)
    }

    /// The modifier, if [`Expr::fit`] made this.
    pub fn modifier(&self) -> Option<Modifier> {
        let Expr::Call { function, arguments, .. } = self else { return None };
        let number = |position: usize| match arguments[position].as_constant()? {
            Datum::Int(number) => Some(number),
            _ => None,
        };
        Some(match function.name() {
            "fit_length" => Modifier::Length(number(1)? as u32),
            "fit_numeric" => {
                Modifier::Numeric { precision: number(1)? as u32, scale: number(2)? as i32 }
            }
            "fit_precision" => Modifier::Precision(number(1)? as u8),
            _ => return None,
        })
    }

    /// Calls a function that has one overload and needs no time zone.
    pub(crate) fn internal(name: &'static str, arguments: Vec<Expr>, data_type: DataType) -> Expr {
        let (function, surroundings) = (Function::only(name), Surroundings::default());
        Expr::Call { function, arguments, data_type, zone: None, surroundings }
    }

    /// The type of the result.
    pub fn data_type(&self) -> &DataType {
        match self {
            Expr::Column { data_type, .. }
            | Expr::Constant { data_type, .. }
            | Expr::Parameter { data_type, .. }
            | Expr::Outer { data_type, .. }
            | Expr::Call { data_type, .. }
            | Expr::Cast { data_type, .. } => data_type,
            Expr::Case { otherwise, .. } => otherwise.data_type(),
            Expr::Coalesce(operands) => operands[0].data_type(),
            Expr::And(_) | Expr::Or(_) => &DataType::Bool,
        }
    }

    /// The index, if this is a bare column.
    pub fn as_column(&self) -> Option<usize> {
        match self {
            Expr::Column { index, .. } => Some(*index),
            _ => None,
        }
    }

    /// The value, if this is a constant.
    pub fn as_constant(&self) -> Option<Datum<'_>> {
        match self {
            Expr::Constant { value, .. } => Some(row::datum(value, 0)),
            _ => None,
        }
    }

    /// The two sides, if this is `a = b`. Their values are equal exactly when their keys are.
    pub fn as_equality(&self) -> Option<(&Expr, &Expr)> {
        self.as_operation("=")
    }

    /// The two sides, if this is `a IS NOT DISTINCT FROM b`: true exactly when their keys are equal.
    pub fn as_null_safe_equality(&self) -> Option<(&Expr, &Expr)> {
        self.as_operation("IS NOT DISTINCT FROM")
    }

    /// The parts, if this is an inequality. Its sides, unless NULL, compare as their keys do.
    pub fn as_comparison(&self) -> Option<(&Expr, Comparison, &Expr)> {
        use Comparison::*;
        let all = [("<", Less), ("<=", LessOrEqual), (">", Greater), (">=", GreaterOrEqual)];
        all.into_iter().find_map(|(name, comparison)| {
            self.as_operation(name).map(|(left, right)| (left, comparison, right))
        })
    }

    fn as_operation(&self, name: &str) -> Option<(&Expr, &Expr)> {
        match self {
            Expr::Call { function, arguments, .. } if function.name() == name => {
                Some((&arguments[0], &arguments[1]))
            }
            _ => None,
        }
    }

    /// The operands of an AND, nothing for TRUE, or else the expression alone.
    pub fn into_conjuncts(self) -> Vec<Expr> {
        match self {
            Expr::And(operands) => operands,
            _ if self.as_constant() == Some(Datum::Bool(true)) => Vec::new(),
            other => vec![other],
        }
    }
}

pub(crate) fn integer(value: i64) -> Expr {
    Expr::constant(Datum::Int(value), DataType::Int4)
}

fn known_types(arguments: &[Expr]) -> Vec<Option<DataType>> {
    arguments.iter().map(|argument| Some(argument.data_type().clone())).collect()
}
