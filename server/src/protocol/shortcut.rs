//! The requests that a deputy answers: a look-up by itself, in a Query or up to a Sync.
//!
//! Nothing is sent until all of the answer is known, so any request can still go to the session.

use bytes::BytesMut;
use freshet_database::{Deputy, LookUp};
use freshet_types::DataType;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Describe, ParseComplete, TARGET_TYPE_BYTE_PORTAL,
    TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, ReadyForQuery, TransactionStatus};
use pgwire::messages::{Message, PgWireFrontendMessage as Request};

use super::extended::{declared_types, pack};
use super::formats::Formats;
use super::{rows, wire};

/// The kinds of message in such a request: Query, or Parse, Bind, Describe, Execute and Sync.
const SHAPES: [&[u8]; 5] = [b"Q", b"BES", b"BDES", b"PBES", b"PBDES"];
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// What a client's input starts with.
pub enum Start<'i> {
    /// The messages of a request that may be a look-up.
    Whole(Vec<&'i [u8]>),
    /// A part of one. The client cannot expect an answer before it has sent more.
    Partial,
    Other,
}

pub fn split(input: &[u8]) -> Start<'_> {
    let (mut kinds, mut messages, mut start) = (Vec::new(), Vec::new(), 0);
    while !SHAPES.contains(&&kinds[..]) {
        let Some(&[kind, ref length @ ..]) = input[start..].first_chunk::<5>() else {
            return Start::Partial;
        };
        kinds.push(kind);
        let (length, is_known) = (u32::from_be_bytes(*length), |it: &&[u8]| it.starts_with(&kinds));
        let end = start + 1 + length as usize;
        if length < 4 || end > MAX_REQUEST_BYTES || !SHAPES.iter().any(is_known) {
            return Start::Other;
        }
        let Some(message) = input.get(start..end) else { return Start::Partial };
        messages.push(message);
        start = end;
    }
    Start::Whole(messages)
}

/// All that the session would send for these `messages`.
pub fn answer(deputy: &mut Deputy<'_>, messages: &[&[u8]]) -> Option<Vec<u8>> {
    let decode = |&bytes| wire::decode(&mut BytesMut::from(bytes)).ok().filter(|it| it.1.is_ok());
    let requests: Vec<_> = messages.iter().map(|it| Some(decode(it)?.0)).collect::<Option<_>>()?;
    let mut out = Vec::new();
    match &requests[..] {
        [Request::Query(query)] => {
            let (look_up, text) = (deputy.prepare(&query.query, &[])?, Formats::default());
            put(&mut out, rows::description(look_up.fields(), look_up.origins(), &text))?;
            look_up.parameters().is_empty().then(|| run(&look_up, &[], &text, 0, &mut out))??;
        }
        [Request::Parse(parse), Request::Bind(bind), rest @ ..]
            if parse.name.is_none() && bind.statement_name.is_none() =>
        {
            let look_up = deputy.prepare(&parse.query, &declared_types(&parse.type_oids).ok()?)?;
            put(&mut out, ParseComplete::new())?;
            execute(&look_up, bind, rest, &mut out)?;
        }
        [Request::Bind(bind), rest @ ..] => {
            execute(&deputy.statement(bind.statement_name.as_ref()?)?, bind, rest, &mut out)?;
        }
        _ => return None,
    }
    put(&mut out, ReadyForQuery::new(TransactionStatus::Idle)).map(|()| out)
}

/// Answers a Bind, and the `rest` of its request.
fn execute(look_up: &LookUp<'_>, bind: &Bind, rest: &[Request], out: &mut Vec<u8>) -> Option<()> {
    let [described @ .., Request::Execute(execute), _sync] = rest else { return None };
    let (types, fields) = (look_up.parameters(), look_up.fields());
    // A named portal could be in the way of a cursor.
    if bind.portal_name.is_some() || execute.name.is_some() || bind.parameters.len() != types.len()
    {
        return None;
    }
    let given = Formats::new(bind.parameter_format_codes.clone(), types.len(), "").ok()?;
    let parameters = pack(&bind.parameters, types, &given, look_up.style()).ok()?;
    let formats = Formats::new(bind.result_column_format_codes.clone(), fields.len(), "").ok()?;
    put(out, BindComplete::new())?;
    if let [Request::Describe(Describe { target_type, name, .. })] = described {
        let formats = match *target_type {
            TARGET_TYPE_BYTE_PORTAL if name.is_none() => &formats,
            TARGET_TYPE_BYTE_STATEMENT if *name == bind.statement_name => {
                put(out, ParameterDescription::new(types.iter().map(DataType::oid).collect()))?;
                &Formats::default()
            }
            _ => return None,
        };
        put(out, rows::description(fields, look_up.origins(), formats))?;
    }
    run(look_up, &parameters, &formats, execute.max_rows, out)
}

/// Gives the rows and the tag, unless they are as many as a `limit` over 0, which suspends a portal.
fn run(
    look_up: &LookUp<'_>,
    parameters: &[u8],
    formats: &Formats,
    limit: i32,
    out: &mut Vec<u8>,
) -> Option<()> {
    let found = look_up.run(parameters).filter(|it| limit <= 0 || it.len() < limit as usize)?;
    for (row, _) in found.iter() {
        rows::write_row(out, row, look_up.fields(), formats, look_up.style()).ok()?;
    }
    put(out, CommandComplete::new(format!("SELECT {}", found.len())))
}

fn put(out: &mut Vec<u8>, message: impl Message) -> Option<()> {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes).ok().map(|()| out.extend_from_slice(&bytes))
}
