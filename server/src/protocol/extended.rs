//! The extended protocol: prepared statements, and portals that bind them to parameters.
//! The session keeps both, since SQL can name them too.

use bytes::Bytes;
use freshet_database::{Outcome, Prepared, Status};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, DataType, Datum, Error, Result, binary, error, row};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended, TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::EmptyQueryResponse;

use super::connection::Connection;
use super::formats::Formats;
use super::wire::Wire;
use super::{Failure, rows};

/// The OIDs by which a client leaves a parameter's type to the server: none, and `unknown`.
const UNSPECIFIED_OIDS: [u32; 2] = [0, 705];

impl Connection<'_, '_> {
    pub fn parse(&mut self, parse: Parse) -> Result<(), Failure> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.session.close_statement("");
        }
        let mut statements = freshet_database::parse(&parse.query)?;
        if statements.len() > 1 {
            let error =
                error!(SyntaxError, "cannot insert multiple commands into a prepared statement");
            return Err(error.into());
        }
        self.session.prepare(&name, statements.pop(), &declared_types(&parse.type_oids)?)?;
        if self.is_relayed {
            self.session.delegate(&name, &parse.query);
        }
        self.wire.send(ParseComplete::new())
    }

    pub fn bind(&mut self, bind: Bind) -> Result<(), Failure> {
        let statement_name = bind.statement_name.unwrap_or_default();
        let statement = self.session.statement(&statement_name)?;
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
        let name = bind.portal_name.unwrap_or_default();
        self.session.open_portal(&name, statement, parameters, formats.into_codes())?;
        self.wire.send(BindComplete::new())
    }

    pub fn describe(&mut self, describe: Describe) -> Result<(), Failure> {
        let name = describe.name.unwrap_or_default();
        match describe.target_type {
            TARGET_TYPE_BYTE_STATEMENT => {
                let statement = self.session.statement(&name)?;
                let oids = statement.parameters().iter().map(DataType::oid).collect();
                self.wire.send(ParameterDescription::new(oids))?;
                describe_rows(self.wire, &statement, &Formats::default())
            }
            TARGET_TYPE_BYTE_PORTAL => {
                let portal = self.session.portal(&name)?;
                describe_rows(self.wire, portal.statement(), &Formats::of(portal))
            }
            other => {
                Err(error!(ProtocolViolation, "invalid DESCRIBE message subtype {other}").into())
            }
        }
    }

    pub fn execute(&mut self, execute: Execute) -> Result<(), Failure> {
        let name = execute.name.unwrap_or_default();
        let portal = self.session.portal(&name)?;
        let formats = Formats::of(portal);
        let is_last = !portal.may_have_sequel()
            || self.session.status() != Status::Idle
            || self.syncs_next()?;
        let limit = if execute.max_rows > 0 { execute.max_rows as u64 } else { u64::MAX };
        match self.session.execute_portal(&name, limit, is_last, self.wire)? {
            None => self.wire.send(EmptyQueryResponse::new()),
            Some(Outcome::Done(tag)) => self.send_complete(tag),
            Some(Outcome::Rows(mut rows)) => {
                let sent = rows::send(self.wire, &mut rows, &formats, &self.session.style())?;
                if sent < limit {
                    return self.send_complete(rows.tag(sent));
                }
                self.send_notices()?;
                self.wire.send(PortalSuspended::new())
            }
        }
    }

    /// Closing what does not exist is no error.
    pub fn close(&mut self, close: Close) -> Result<(), Failure> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.session.close_statement(&name),
            TARGET_TYPE_BYTE_PORTAL => self.session.close_portal(&name),
            other => {
                let error = error!(ProtocolViolation, "invalid CLOSE message subtype {other}");
                return Err(error.into());
            }
        };
        self.wire.send(CloseComplete::new())
    }
}

pub fn declared_types(oids: &[u32]) -> Result<Vec<Option<DataType>>> {
    let declared = |(oid, number): (&u32, usize)| match DataType::from_oid(*oid) {
        None if !UNSPECIFIED_OIDS.contains(oid) => {
            Err(Error::unsupported(format_args!("the type of parameter ${number} (OID {oid})")))
        }
        known => Ok(known),
    };
    oids.iter().zip(1..).map(declared).collect()
}

pub fn pack(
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
    statement: &Prepared,
    formats: &Formats,
) -> Result<(), Failure> {
    match statement.fields() {
        Some(fields) => wire.send(rows::description(fields, statement.origins(), formats)),
        None => wire.send(NoData::new()),
    }
}
