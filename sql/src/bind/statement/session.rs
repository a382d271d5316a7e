//! The functions of the session and the clock, whose values are fixed for a statement.

use freshet_expr::{Coercion, Expr, Test};
use freshet_plan::CLOCK_PARAMETER;
use freshet_types::{DataType, Datum, Error, Result};

use crate::bind::Binder;
use crate::bind::coerce::Operand;
use crate::bind::expression::text;

fn name_constant(value: Option<&str>) -> Expr {
    Expr::constant(value.map_or(Datum::Null, Datum::text), DataType::Name)
}

impl Binder<'_> {
    /// The value of such a function that takes no arguments.
    pub(in crate::bind) fn session_value(&mut self, name: &str) -> Result<Option<Expr>> {
        let constant = |value| Ok(Some(name_constant(value)));
        let data_type = match name {
            "user" | "current_user" | "current_role" | "session_user" => {
                return constant(Some(self.context.user));
            }
            "current_database" | "current_catalog" => {
                return constant(Some(self.context.catalog.database_name()));
            }
            "current_schema" => return constant(self.search_path().listed().next()),
            "version" => return Ok(Some(text(self.context.version))),
            "current_time" => return Err(Error::unsupported(name).with_hint("Use localtime.")),
            "now" | "current_timestamp" | "statement_timestamp" | "transaction_timestamp" => {
                DataType::Timestamptz
            }
            "proctime" if self.defining.is_stored => DataType::Timestamptz,
            "current_date" => DataType::Date,
            "localtime" => DataType::Time,
            "localtimestamp" => DataType::Timestamp,
            _ => return Ok(None),
        };
        self.reads_clock = true;
        let is_own = name == "statement_timestamp";
        let time = if is_own { self.context.statement_time } else { self.context.now };
        let now = match self.defining.is_stored || self.streaming.is_some() {
            true => Expr::parameter(CLOCK_PARAMETER, DataType::Timestamptz),
            false => Expr::constant(Datum::Timestamptz(time), DataType::Timestamptz),
        };
        now.cast(&data_type, Coercion::Explicit, self.zone()).map(Some)
    }

    /// The value of one that takes arguments.
    pub(super) fn session_function(
        &mut self,
        name: &str,
        operands: &[Operand],
    ) -> Result<Option<Expr>> {
        match (name, operands) {
            ("current_schemas", [implicit]) => self.current_schemas(implicit).map(Some),
            _ => Ok(None),
        }
    }

    fn current_schemas(&mut self, implicit: &Operand) -> Result<Expr> {
        let implicit = self.coerce(implicit.clone(), &DataType::Bool, Coercion::Implicit)?;
        let list = |first: Option<&'static str>| {
            let schemas = first.into_iter().chain(self.search_path().listed());
            Expr::array(schemas.map(|schema| name_constant(Some(schema))).collect(), DataType::Name)
        };
        let (all, written) = (list(Some("pg_catalog")), list(None));
        let otherwise = Box::new(Expr::null(all.data_type().clone()));
        let is_false = self.copy_expr(&implicit)?.test(Test::IsFalse);
        Ok(Expr::Case { branches: vec![(implicit, all), (is_false, written)], otherwise })
    }
}
