//! From JSON arrays and objects to arrays and structs.
//!
//! One element or member that does not convert fails the whole value, and the error gives the way
//! to it. The recursion follows the column's type, whose depth is bounded.

use freshet_types::{DataType, Error, Field, Result, check_size, error, row};
use jiter::{Jiter, JiterError};
use smallvec::{SmallVec, smallvec};

use super::convert::Converter;

impl Converter {
    /// Appends the array for `json`, a JSON array. An error appends nothing.
    pub fn push_array(
        &mut self,
        json: &str,
        out: &mut Vec<u8>,
        mut push_element: impl FnMut(&mut Converter, &str, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let (mut jiter, start) = (Jiter::new(json.as_bytes()), out.len());
        row::push_array(out, |out| {
            let (mut next, mut position) = (jiter.next_array().map_err(invalid)?, 1);
            while next.is_some() {
                push_element(self, take_value(json, &mut jiter)?, out)
                    .map_err(|error| error.context(format_args!("element {position}")))?;
                check_size(out.len() - start)?;
                (next, position) = (jiter.array_step().map_err(invalid)?, position + 1);
            }
            Ok(())
        })
    }

    /// Appends the struct for `json`, a JSON object. Its members are found as columns are.
    pub fn push_struct(
        &mut self,
        json: &str,
        fields: &[Field],
        out: &mut Vec<u8>,
        mut push_member: impl FnMut(&mut Converter, &str, &Field, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut values: SmallVec<[&str; 16]> = smallvec![""; fields.len()];
        let mut filled = SmallVec::<[usize; 2]>::new();
        let mut jiter = Jiter::new(json.as_bytes());
        let mut next = jiter.next_object().map_err(invalid)?;
        while let Some(name) = next {
            filled.extend((0..fields.len()).filter(|&at| {
                let wanted = &fields[at].name;
                wanted == name || (values[at].is_empty() && wanted.eq_ignore_ascii_case(name))
            }));
            let value = take_value(json, &mut jiter)?;
            filled.drain(..).for_each(|at| values[at] = value);
            next = jiter.next_key().map_err(invalid)?;
        }
        jiter.finish().map_err(invalid)?;
        row::push_struct(out, |out| {
            fields.iter().zip(&values).try_for_each(|(field, value)| {
                push_member(self, value, field, out)
                    .map_err(|error| error.context(format_args!("field \"{}\"", field.name)))
            })
        })
    }

    /// Appends the datum for a member of a struct.
    pub fn push_member(&mut self, json: &str, field: &Field, out: &mut Vec<u8>) -> Result<()> {
        self.push(json, &field.data_type, out)
    }

    /// Appends the struct for `json`, a string that holds a JSON object or the text of a record.
    pub fn push_quoted_struct(
        &mut self,
        json: &str,
        data_type: &DataType,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut jiter = Jiter::new(json.as_bytes());
        match (jiter.next_str().map_err(invalid)?, data_type.fields()) {
            (string, Some(fields)) if string.trim_start().starts_with('{') => {
                self.push_struct(string, fields, out, Converter::push_member)
            }
            (string, _) => self.parse(string, data_type).map(|datum| row::push(out, datum)),
        }
    }
}

/// Checks the next value, and gives its text.
fn take_value<'j>(json: &'j str, jiter: &mut Jiter<'j>) -> Result<&'j str> {
    let peek = jiter.peek().map_err(invalid)?;
    let start = jiter.current_index();
    jiter.known_skip(peek).map_err(invalid)?;
    Ok(&json[start..jiter.current_index()])
}

fn invalid(error: JiterError) -> Error {
    error!(InvalidTextRepresentation, "invalid JSON: {}", error.error_type)
}
