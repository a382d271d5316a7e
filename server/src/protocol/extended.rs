//! The extended protocol: prepared statements, and portals that bind them to parameters.
//!
//! A portal's statement runs once, at its first Execute. Later ones only fetch more of its rows.

use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use freshet_database::{Outcome, Prepared};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, DataType, Datum, Error, Field, Result, binary, error, row};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended, TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::EmptyQueryResponse;

use super::Failure;
use super::connection::Connection;
use super::formats::Formats;
use super::rows::{self, Cursor};
use super::wire::Wire;

/// What one connection may hold. More is an error, until the client closes some.
const MAX_STATEMENTS: usize = 10_000;
const MAX_PORTALS: usize = 10_000;

/// The OIDs by which a client leaves a parameter's type to the server: none, and `unknown`.
const UNSPECIFIED_OIDS: [u32; 2] = [0, 705];

/// What Parse made. Blank text makes one that does nothing.
pub struct PreparedStatement(Option<Prepared>);

impl PreparedStatement {
    fn parameters(&self) -> &[DataType] {
        self.0.as_ref().map_or(&[], Prepared::parameters)
    }

    fn fields(&self) -> Option<&[Field]> {
        self.0.as_ref()?.fields()
    }
}

pub struct Portal {
    statement: Rc<PreparedStatement>,
    /// A packed row.
    parameters: Vec<u8>,
    formats: Formats,
    progress: Progress,
}

enum Progress {
    Bound,
    Fetching(Cursor),
    Done,
}

impl Connection<'_, '_> {
    pub fn parse(&mut self, parse: Parse) -> Result<(), Failure> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            let error =
                error!(DuplicatePreparedStatement, "prepared statement \"{name}\" already exists");
            return Err(error.into());
        }
        check_room(&self.statements, MAX_STATEMENTS, "prepared statements")?;
        let mut statements = freshet_database::parse(&parse.query)?;
        if statements.len() > 1 {
            let error =
                error!(SyntaxError, "cannot insert multiple commands into a prepared statement");
            return Err(error.into());
        }
        let types = declared_types(&parse.type_oids)?;
        let prepared = statements.pop().map(|statement| self.session.prepare(statement, &types));
        self.statements.insert(name, Rc::new(PreparedStatement(prepared.transpose()?)));
        self.send_notices()?;
        self.wire.send(ParseComplete::new())
    }

    pub fn bind(&mut self, bind: Bind) -> Result<(), Failure> {
        let statement_name = bind.statement_name.unwrap_or_default();
        let statement = self.statement(&statement_name)?;
        let name = bind.portal_name.unwrap_or_default();
        if name.is_empty() {
            self.portals.remove("");
        } else if self.portals.contains_key(&name) {
            return Err(error!(DuplicateCursor, "cursor \"{name}\" already exists").into());
        }
        check_room(&self.portals, MAX_PORTALS, "portals")?;

        let (types, given) = (statement.parameters(), bind.parameters.len());
        let formats = Formats::new(bind.parameter_format_codes, given, "parameters")?;
        if given != types.len() {
            return Err(Failure::from(error!(
                ProtocolViolation,
                "bind message supplies {given} parameters, but prepared statement \
                 \"{statement_name}\" requires {}",
                types.len()
            )));
        }
        let parameters = pack(&bind.parameters, types, &formats, &self.session.style())?;
        let formats = match statement.fields() {
            Some(fields) => Formats::new(bind.result_column_format_codes, fields.len(), "columns")?,
            None => Formats::default(),
        };
        let portal = Portal { statement, parameters, formats, progress: Progress::Bound };
        self.portals.insert(name, portal);
        self.wire.send(BindComplete::new())
    }

    pub fn describe(&mut self, describe: Describe) -> Result<(), Failure> {
        let name = describe.name.unwrap_or_default();
        match describe.target_type {
            TARGET_TYPE_BYTE_STATEMENT => {
                let statement = self.statement(&name)?;
                let oids = statement.parameters().iter().map(DataType::oid).collect();
                self.wire.send(ParameterDescription::new(oids))?;
                describe_rows(self.wire, &statement, &Formats::default())
            }
            TARGET_TYPE_BYTE_PORTAL => {
                let portal = self.portals.get(&name).ok_or_else(|| no_portal(&name))?;
                describe_rows(self.wire, &portal.statement, &portal.formats)
            }
            other => {
                Err(error!(ProtocolViolation, "invalid DESCRIBE message subtype {other}").into())
            }
        }
    }

    pub fn execute(&mut self, execute: Execute) -> Result<(), Failure> {
        let name = execute.name.unwrap_or_default();
        let portal = self.portals.get_mut(&name).ok_or_else(|| no_portal(&name))?;
        let Some(prepared) = &portal.statement.0 else {
            return self.wire.send(EmptyQueryResponse::new());
        };
        if let Progress::Bound = portal.progress {
            portal.progress = Progress::Done;
            match self.session.execute(prepared, &portal.parameters, self.wire)? {
                Outcome::Done(tag) => return self.send_complete(tag),
                Outcome::Rows(rows) => portal.progress = Progress::Fetching(Cursor::new(rows)),
            }
        }
        let Progress::Fetching(cursor) = &mut portal.progress else {
            let error = error!(ObjectNotInPrerequisiteState, "portal \"{name}\" cannot be run");
            return Err(error.into());
        };
        let limit = if execute.max_rows > 0 { execute.max_rows as u64 } else { u64::MAX };
        let sent = cursor.send(self.wire, &portal.formats, &self.session.style(), limit)?;
        if sent == limit {
            return self.wire.send(PortalSuspended::new());
        }
        let tag = cursor.tag(sent);
        self.send_complete(tag)
    }

    /// Closing what does not exist is no error.
    pub fn close(&mut self, close: Close) -> Result<(), Failure> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
            TARGET_TYPE_BYTE_PORTAL => drop(self.portals.remove(&name)),
            other => {
                let error = error!(ProtocolViolation, "invalid CLOSE message subtype {other}");
                return Err(error.into());
            }
        }
        self.wire.send(CloseComplete::new())
    }

    fn statement(&self, name: &str) -> Result<Rc<PreparedStatement>> {
        self.statements.get(name).cloned().ok_or_else(|| match name {
            "" => error!(InvalidSqlStatementName, "unnamed prepared statement does not exist"),
            _ => error!(InvalidSqlStatementName, "prepared statement \"{name}\" does not exist"),
        })
    }
}

fn declared_types(oids: &[u32]) -> Result<Vec<Option<DataType>>> {
    let declared = |(oid, number): (&u32, usize)| match DataType::from_oid(*oid) {
        None if !UNSPECIFIED_OIDS.contains(oid) => {
            Err(Error::unsupported(format_args!("the type of parameter ${number} (OID {oid})")))
        }
        known => Ok(known),
    };
    oids.iter().zip(1..).map(declared).collect()
}

fn pack(
    values: &[Option<Bytes>],
    types: &[DataType],
    formats: &Formats,
    style: &Style,
) -> Result<Vec<u8>> {
    let arena = Arena::new();
    let mut packed = Vec::new();
    for (index, (value, data_type)) in values.iter().zip(types).enumerate() {
        let datum = match value {
            None => Ok(Datum::Null),
            Some(bytes) if formats.is_binary(index) => binary::read(data_type, bytes, &arena),
            Some(bytes) => {
                text::from_utf8(bytes).and_then(|text| text::parse(data_type, text, style, &arena))
            }
        };
        let datum = datum.map_err(|error| match error.detail {
            None => error.with_detail(format!("The value is for parameter ${}.", index + 1)),
            Some(_) => error,
        })?;
        row::push(&mut packed, datum);
    }
    Ok(packed)
}

fn describe_rows(
    wire: &mut Wire<'_>,
    statement: &PreparedStatement,
    formats: &Formats,
) -> Result<(), Failure> {
    match statement.fields() {
        Some(fields) => wire.send(rows::description(fields, formats)),
        None => wire.send(NoData::new()),
    }
}

fn check_room<T>(held: &HashMap<String, T>, limit: usize, what: &str) -> Result<()> {
    if held.len() < limit {
        return Ok(());
    }
    Err(error!(ProgramLimitExceeded, "too many {what}")
        .with_detail(format!("The limit is {limit} on one connection."))
        .with_hint("Close those that are no longer needed."))
}

fn no_portal(name: &str) -> Error {
    error!(InvalidCursorName, "portal \"{name}\" does not exist")
}
