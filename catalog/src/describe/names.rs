//! From the input of a `reg*` type to an OID, and back. A name is printed with its schema only if
//! the search path would not find it.

use freshet_types::text::{self, Style, quote_identifier};
use freshet_types::{Arena, DataType, Datum, Error, Reg, Result, SqlState, error};

use super::{Describer, Listed, format_type, types};
use crate::postgres::oids::{self, Part};
use crate::{Kind, Object, postgres};

/// The most parts in a name: the database, the schema and the object.
const MAX_PARTS: usize = 3;

impl Describer {
    /// The OID that a name, or a number, stands for.
    pub fn find(&self, reg: Reg, input: &str) -> Result<u32> {
        if input == "-" {
            return Ok(0);
        }
        if input.bytes().all(|byte| byte.is_ascii_digit())
            && !input.is_empty()
            && let Datum::Int(oid) =
                text::parse(&DataType::Oid, input, &Style::default(), &Arena::new())?
        {
            return Ok(oid as u32);
        }
        let only_name = || match <[String; 1]>::try_from(split_name(input)?) {
            Ok([name]) => Ok(name),
            Err(_) => Err(invalid_name()),
        };
        match reg {
            Reg::Class => self.find_relation(input),
            Reg::Type => types::find(input),
            Reg::Proc => self.find_routine(input),
            Reg::Procedure => self.find_overload(input),
            Reg::Namespace => Ok(self.catalog.schema(&only_name()?)?.id.0),
            Reg::Role => Ok(self.catalog.role(&only_name()?)?.id.0),
        }
    }

    /// As [`Describer::find`], but `None` for a name that finds nothing, or too much.
    pub fn try_find(&self, reg: Reg, input: &str) -> Result<Option<u32>> {
        match self.find(reg, input) {
            Ok(oid) => Ok(Some(oid)),
            Err(e) if matches!(e.state, SqlState::SyntaxError | SqlState::FeatureNotSupported) => {
                Err(e)
            }
            Err(_) => Ok(None),
        }
    }

    /// How an OID prints. One that names nothing prints as its number.
    pub fn name(&self, reg: Reg, oid: u32) -> String {
        let own = |kind| self.object_of(kind, oid).map(|o| quote_identifier(&o.name).into_owned());
        let name = match reg {
            _ if oid == 0 => Some("-".to_owned()),
            Reg::Class => self.listed(oid).map(|listed| {
                let is_visible = self.is_visible(reg, oid) == Some(true);
                qualified((!is_visible).then_some(&listed.object().schema), &listed.name())
            }),
            Reg::Type => postgres::types::by_oid(oid).map(|_| format_type(oid, None)),
            Reg::Proc => self.routine_name(oid),
            Reg::Procedure => self.overload_name(oid),
            Reg::Namespace => own(Kind::Schema),
            Reg::Role => own(Kind::Role),
        };
        name.unwrap_or_else(|| oid.to_string())
    }

    /// Whether a relation, a type or a function is found by its name alone, if it exists.
    pub fn is_visible(&self, reg: Reg, oid: u32) -> Option<bool> {
        match reg {
            Reg::Class => {
                let listed = self.listed(oid)?;
                let (own, name) = (&listed.object().schema, listed.name());
                // The indexes of keys take a search, so they are looked for only behind one.
                let hides = |schema: &String| match listed {
                    Listed::KeyOf(_) if schema != "pg_catalog" => {
                        self.relation_in(schema, &name).is_some()
                    }
                    _ => self.catalog.find(schema, &name).is_some(),
                };
                let first = self.path.iter().position(|schema| schema == own || hides(schema));
                // The last schema is implicit, and psql would list its tables among the user's own.
                Some(first.is_some_and(|at| self.path[at] == *own && at + 1 < self.path.len()))
            }
            Reg::Type => postgres::types::by_oid(oid).map(|_| true),
            _ => self.is_routine_visible(oid),
        }
    }

    /// The OID of the relation that a name, perhaps qualified, stands for.
    pub fn find_relation(&self, input: &str) -> Result<u32> {
        let (schema, name) = self.local_name(input)?;
        let found = self.schemas(&schema).iter().find_map(|s| self.relation_in(s, &name));
        found.ok_or_else(|| {
            let qualifier = schema.map(|schema| schema + ".").unwrap_or_default();
            error!(UndefinedTable, "relation \"{qualifier}{name}\" does not exist")
        })
    }

    fn relation_in(&self, schema: &str, name: &str) -> Option<u32> {
        if let Some(object) = self.catalog.find(schema, name) {
            return oids::relkind(object).and(Some(object.id.0));
        }
        let is_keyed = |table: &Object| {
            table.schema == schema && oids::primary_key(table).is_some() && table.key_name() == name
        };
        let table = self.catalog.local_objects().find(|table| is_keyed(table))?;
        Some(Part::KeyIndex.oid(table.id))
    }

    /// The schema, if one is written, and the name of something in this database.
    pub(super) fn local_name(&self, input: &str) -> Result<(Option<String>, String)> {
        let mut parts = split_name(input)?;
        let dotted = parts.join(".");
        if parts.len() > MAX_PARTS {
            let message = "improper qualified name (too many dotted names)";
            return Err(error!(SyntaxError, "{message}: {dotted}"));
        }
        let (name, schema) = (parts.pop().unwrap_or_default(), parts.pop());
        if parts.pop().is_some_and(|database| database != self.catalog.database_name()) {
            let message = "cross-database references are not implemented";
            return Err(error!(FeatureNotSupported, "{message}: \"{dotted}\""));
        }
        Ok((schema, name))
    }

    /// Where a name with or without a schema is looked for.
    pub(super) fn schemas<'s>(&'s self, written: &'s Option<String>) -> &'s [String] {
        if written.is_some() { written.as_slice() } else { &self.path }
    }
}

/// A name as SQL would have it written.
pub(super) fn qualified(schema: Option<&String>, name: &str) -> String {
    let name = quote_identifier(name);
    match schema {
        Some(schema) => format!("{}.{name}", quote_identifier(schema)),
        None => name.into_owned(),
    }
}

/// The dotted parts of a name. One that is not in quotes is made lower-case, and may hold anything
/// but spaces.
pub(super) fn split_name(input: &str) -> Result<Vec<String>> {
    let (mut parts, mut rest) = (Vec::new(), input);
    loop {
        rest = rest.trim_ascii_start();
        let mut part = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (piece, after) = quoted.split_once('"').ok_or_else(invalid_name)?;
                part.extend(piece.chars().chain(after.starts_with('"').then_some('"')));
                rest = after;
            }
        } else {
            let end = rest.find(|c: char| c == '.' || c.is_ascii_whitespace());
            let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
            (part, rest) = (word.to_ascii_lowercase(), after);
        }
        // One part too many is enough to refuse a name by.
        if part.is_empty() || parts.len() > MAX_PARTS {
            return Err(invalid_name());
        }
        part.truncate(part.floor_char_boundary(DataType::Name.size() as usize - 1));
        parts.push(part);
        match rest.trim_ascii_start() {
            "" => return Ok(parts),
            more => rest = more.strip_prefix('.').ok_or_else(invalid_name)?,
        }
    }
}

fn invalid_name() -> Error {
    error!(InvalidName, "invalid name syntax")
}
