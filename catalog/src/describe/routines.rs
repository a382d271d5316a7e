//! Functions, built in or written by users: their names, parameters and definitions.

use freshet_types::text::quote_identifier;
use freshet_types::{DataType, Field, Result, error};

use super::names::qualified;
use super::{Describer, format_type, types};
use crate::postgres::routines;

const BUILT_IN_SCHEMA: &str = "pg_catalog";

/// What tells one function from another.
struct Overload {
    oid: u32,
    schema: String,
    name: String,
    parameters: Vec<u32>,
}

impl Describer {
    fn overload(&self, oid: u32) -> Option<Overload> {
        if let Some(built_in) = routines::built_in(oid) {
            let (name, parameters) = (built_in.name.clone(), built_in.parameters.clone());
            return Some(Overload { oid, schema: BUILT_IN_SCHEMA.to_owned(), name, parameters });
        }
        let object = self.object(oid)?;
        let parameters = object.function()?.types().map(DataType::oid).collect();
        Some(Overload { oid, schema: object.schema.clone(), name: object.name.clone(), parameters })
    }

    /// Those of a name in some schemas, but for any that an earlier one's parameters hide.
    fn overloads(&self, schemas: &[String], name: &str) -> Vec<Overload> {
        let mut found: Vec<Overload> = Vec::new();
        for schema in schemas {
            let built_ins = if schema == BUILT_IN_SCHEMA { routines::built_ins() } else { &[] };
            let built_ins = built_ins.iter().filter(|f| f.name == name).map(|f| f.oid);
            let written = self.catalog.functions(schema, name).map(|object| object.id.0);
            for next in built_ins.chain(written).filter_map(|oid| self.overload(oid)) {
                if found.iter().all(|earlier| earlier.parameters != next.parameters) {
                    found.push(next);
                }
            }
        }
        found
    }

    pub(super) fn find_routine(&self, input: &str) -> Result<u32> {
        let (schema, name) = self.local_name(input)?;
        match &self.overloads(self.schemas(&schema), &name)[..] {
            [] => Err(error!(UndefinedFunction, "function \"{input}\" does not exist")),
            [only] => Ok(only.oid),
            _ => Err(error!(AmbiguousFunction, "more than one function named \"{input}\"")),
        }
    }

    /// Finds a function that is written with the types of its parameters.
    pub(super) fn find_overload(&self, input: &str) -> Result<u32> {
        let expected = |side| error!(InvalidTextRepresentation, "expected a {side} parenthesis");
        let mut is_quoted = false;
        let opening = input.split_once(|c| {
            is_quoted ^= c == '"';
            c == '(' && !is_quoted
        });
        let (name, rest) = opening.ok_or_else(|| expected("left"))?;
        let list = rest.trim_ascii_end().strip_suffix(')').ok_or_else(|| expected("right"))?;
        let mut depth = 0;
        let written = list.trim_ascii().split_terminator(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let parameters = written.map(types::find).collect::<Result<Vec<u32>>>()?;
        let (schema, name) = self.local_name(name)?;
        let mut overloads = self.overloads(self.schemas(&schema), &name).into_iter();
        let found = overloads.find(|overload| overload.parameters == parameters).map(|o| o.oid);
        found.ok_or_else(|| error!(UndefinedFunction, "function \"{input}\" does not exist"))
    }

    pub(super) fn is_routine_visible(&self, oid: u32) -> Option<bool> {
        let name = self.overload(oid)?.name;
        Some(self.overloads(&self.path, &name).iter().any(|visible| visible.oid == oid))
    }

    pub(super) fn routine_name(&self, oid: u32) -> Option<String> {
        let Overload { schema, name, .. } = self.overload(oid)?;
        let is_plain = matches!(&self.overloads(&self.path, &name)[..], [only] if only.oid == oid);
        Some(qualified((!is_plain).then_some(&schema), &name))
    }

    pub(super) fn overload_name(&self, oid: u32) -> Option<String> {
        let Overload { schema, name, parameters, .. } = self.overload(oid)?;
        let name = qualified((!self.is_routine_visible(oid)?).then_some(&schema), &name);
        let types: Vec<_> = parameters.into_iter().map(|oid| format_type(oid, None)).collect();
        Some(format!("{name}({})", types.join(",")))
    }

    /// A function's parameters, as CREATE FUNCTION lists them.
    pub fn function_arguments(&self, oid: u32) -> Option<String> {
        if let Some(built_in) = routines::built_in(oid) {
            let types = built_in.parameters.iter().map(|&oid| format_type(oid, None));
            let mut types: Vec<String> = types.collect();
            if let Some(last) = types.last_mut().filter(|_| built_in.is_variadic) {
                last.insert_str(0, "VARIADIC ");
            }
            return Some(types.join(", "));
        }
        let written = |Field { name, data_type }: &Field| match name.is_empty() {
            true => data_type.to_string(),
            false => format!("{} {data_type}", quote_identifier(name)),
        };
        let parameters = self.object(oid)?.function()?.parameters.iter();
        Some(parameters.map(written).collect::<Vec<_>>().join(", "))
    }

    /// What follows RETURNS.
    pub fn function_result(&self, oid: u32) -> Option<String> {
        let Some(built_in) = routines::built_in(oid) else {
            return Some(self.object(oid)?.function()?.result.to_string());
        };
        let set = if built_in.returns_set { "SETOF " } else { "" };
        Some(format!("{set}{}", format_type(built_in.result, None)))
    }

    /// The statement that would create a user's function.
    pub fn function_definition(&self, oid: u32) -> Option<String> {
        let object = self.object(oid)?;
        let function = object.function()?;
        let name = qualified(Some(&object.schema), &object.name);
        let (arguments, result) = (self.function_arguments(oid)?, &function.result);
        let (strict, body) =
            (if function.is_strict { " STRICT\n" } else { "" }, &function.text.sql);
        let mut tag = "$function".to_owned();
        while body.contains(&tag) {
            tag.push('x');
        }
        Some(format!(
            "CREATE OR REPLACE FUNCTION {name}({arguments})\n RETURNS {result}\n LANGUAGE sql\n\
             {strict}AS {tag}${body}{tag}$\n"
        ))
    }
}
