//! Functions that give a set of rows.

use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Error, Field, Result};
use serde::{Deserialize, Serialize};

/// One overload of a set-returning function, resolved for the types of its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetFunction {
    name: String,
    argument_types: Vec<DataType>,
    fields: Vec<Field>,
}

/// The rows of one call, made as they are asked for.
pub struct SetRows(());

impl SetFunction {
    /// Whether some set-returning function has this lower-case name.
    pub fn exists(_name: &str) -> bool {
        false
    }

    /// Chooses an overload. `None` is an untyped argument.
    pub fn resolve(name: &str, _: &[Option<DataType>], _: &TimeZone) -> Result<SetFunction> {
        Err(Error::unsupported(name))
    }

    /// The name in SQL.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The types to cast the arguments to.
    pub fn argument_types(&self) -> &[DataType] {
        &self.argument_types
    }

    /// The columns of its rows.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Calls it.
    pub fn start(&self, _arguments: &[Datum]) -> Result<SetRows> {
        Err(Error::unsupported(&self.name))
    }
}

impl SetRows {
    /// Appends the next row to `out`, packed, and says whether there was one.
    pub fn next(&mut self, _out: &mut Vec<u8>) -> Result<bool> {
        Ok(false)
    }
}
