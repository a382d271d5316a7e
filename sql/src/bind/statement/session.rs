//! The functions of the session.

use freshet_catalog::{DATABASE, DEFAULT_SCHEMA};
use freshet_expr::{Coercion, Expr};
use freshet_types::{DataType, Datum, Error, Result};

use crate::bind::coerce::Operand;
use crate::bind::expression::Site;
use crate::bind::{Binder, name};
use crate::parse::syntax::Name;

impl Binder<'_> {
    /// The value of a function of the session or the clock, which is fixed for the statement.
    pub fn session_value(&mut self, name: &str) -> Result<Option<Expr>> {
        let text = |value| Ok(Some(Expr::constant(Datum::text(value), DataType::Text)));
        let data_type = match name {
            "user" | "current_user" | "current_role" | "session_user" => {
                return text(self.context.user);
            }
            "current_database" | "current_catalog" => return text(DATABASE),
            "current_schema" => return text(DEFAULT_SCHEMA),
            "version" => return text(self.context.version),
            "current_time" => return Err(Error::unsupported(name).with_hint("Use localtime.")),
            "now" | "current_timestamp" | "statement_timestamp" | "transaction_timestamp" => {
                DataType::Timestamptz
            }
            "current_date" => DataType::Date,
            "localtime" => DataType::Time,
            "localtimestamp" => DataType::Timestamp,
            _ => return Ok(None),
        };
        self.refuse_if_streaming(&format!("the current time ({name})"))?;
        self.reads_clock = true;
        let now = Expr::constant(Datum::Timestamptz(self.context.now), DataType::Timestamptz);
        now.cast(&data_type, Coercion::Explicit, self.zone()).map(Some)
    }

    pub fn user_function(
        &mut self,
        path: &[Name],
        _: &[Operand],
        _: &Site,
    ) -> Result<Option<Expr>> {
        match name::split(path)? {
            (None | Some("pg_catalog"), _) => Ok(None),
            (Some(schema), _) => name::check_schema(schema).map(|()| None),
        }
    }

    pub fn function_parameter(&self, _: &[Name]) -> Option<Expr> {
        None
    }
}
