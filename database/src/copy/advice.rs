//! What is likely to be wrong with input that does not fit, and how to put it right.
//!
//! Nothing here changes how a row is read. It only words errors and notices.

use freshet_catalog::Column;
use freshet_sql::copy::{Format, Header, Options};
use freshet_types::{DataType, Error, Result, SqlState, error, row};

use super::binary::SIGNATURE;
use super::fields::Fields;

/// The usual delimiters, and how each is written in SQL.
const DELIMITERS: [(u8, &str); 4] =
    [(b',', "','"), (b';', "';'"), (b'\t', "E'\\t'"), (b'|', "'|'")];
/// What people and programs write for a missing value.
const MISSING: [&str; 11] =
    ["null", "\\n", "na", "n/a", "#n/a", "nan", "none", "nil", "-", "--", "?"];
const SAVE_AS_UTF8: &str =
    "Save it as UTF-8 (\"CSV UTF-8\" in a spreadsheet), or convert it with iconv.";

/// Refuses, by its first bytes, a file that is not UTF-8 text at all.
pub fn check_opening(input: &[u8]) -> Result<()> {
    let (kind, hint) = match input {
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [1..=0xff, 0, 1..=0xff, 0, ..]
        | [0, 1..=0xff, 0, 1..=0xff, ..] => {
            let error = error!(CharacterNotInRepertoire, "COPY data is UTF-16, not UTF-8");
            return Err(error.with_hint(SAVE_AS_UTF8));
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            ("a workbook or an archive", "Save the sheet as CSV, or unpack the archive.")
        }
        [0x1f, 0x8b, ..] => {
            ("compressed", "Unpack it, as with \\copy ... FROM PROGRAM 'gzip -dc file'.")
        }
        _ if input.starts_with(SIGNATURE) => ("in the binary format", "Use FORMAT binary."),
        _ => return Ok(()),
    };
    Err(error!(BadCopyFileFormat, "COPY data is {kind}").with_hint(hint))
}

/// A notice about a first line that loads, though probably not as it was meant to.
pub fn for_first_line<'a>(
    fields: impl Iterator<Item = &'a [u8]> + Clone,
    columns: &[Column],
    options: &Options,
) -> Option<String> {
    let names = |field: &[u8], column: &Column| {
        field.trim_ascii().eq_ignore_ascii_case(column.name.as_bytes())
    };
    let mut pairs = fields.clone().zip(columns);
    match options.header {
        Header::Absent if pairs.all(|(field, column)| names(field, column)) => {
            Some("line 1 has the names of the columns; add HEADER if it is not a row".to_owned())
        }
        Header::Present => fields.zip(columns).find_map(|(field, column)| {
            let named =
                columns.iter().find(|other| names(field, other) && !names(field, column))?;
            Some(format!(
                "the field headed \"{}\" goes to column \"{}\"; list the columns in the file's \
                 order after the table's name",
                named.name, column.name
            ))
        }),
        _ => None,
    }
}

/// A notice about lines of CSV that a stray quote, as in `5" disk`, may have made into one row.
pub fn for_joined_lines<'a>(
    mut written: impl Iterator<Item = &'a [u8]>,
    number: u64,
    options: &Options,
) -> Option<String> {
    let is_stray = |field: &[u8]| field.contains(&b'\n') && field.first() != Some(&options.quote);
    (options.format == Format::Csv && written.any(is_stray)).then(|| {
        format!(
            "line {number} has a quote in the middle of a field, which joins the next line to it; \
             put such a value in quotes, and double the one inside"
        )
    })
}

/// Advises on a line with the wrong fields.
pub fn for_line(
    error: Error,
    line: &[u8],
    number: u64,
    columns: &[Column],
    options: &Options,
) -> Error {
    if error.hint.is_some() {
        return error;
    }
    if error.state == SqlState::CharacterNotInRepertoire {
        return for_encoding(error);
    }
    let (csv, mut fields) = (Options { format: Format::Csv, ..options.clone() }, Fields::default());
    let count = fields.split(line, options, options.delimiter);
    let mut others = DELIMITERS.iter().filter(|(byte, _)| *byte != options.delimiter);
    let mut splits = |byte| fields.split(line, &csv, byte);
    let other = others.clone().find(|(byte, _)| splits(*byte) == columns.len().max(2));
    let other = other.or_else(|| others.find(|(byte, _)| count == 1 && splits(*byte) > 1));
    let is_csv = options.format == Format::Csv;
    error.with_hint(match other {
        _ if line.starts_with(b"sep=") => {
            "Remove this line, and name its character with DELIMITER.".into()
        }
        Some((b',', _)) if !is_csv => "The line has commas. Add FORMAT csv.".into(),
        Some((_, sql)) if is_csv => format!("The line has another delimiter. Add DELIMITER {sql}."),
        Some((_, sql)) => {
            format!("The line has another delimiter. Add FORMAT csv, DELIMITER {sql}.")
        }
        None if count == 1 && number <= 2 => {
            "If this is a title or a comment, remove it. HEADER skips only one line.".into()
        }
        None if count < columns.len() => "Give every line a field for each column, or list the \
             file's columns after the table's name."
            .into(),
        None if line.last() == Some(&options.delimiter) => {
            "The line ends with a delimiter. Remove the empty columns at the end.".into()
        }
        None if is_csv => "Put quotes around a value that has the delimiter in it, as a decimal \
             comma does. If the file has more columns, the table needs them too."
            .into(),
        None => "Put a backslash before a delimiter that is part of a value, or add FORMAT csv \
             if such values are in quotes."
            .into(),
    })
}

/// Advises on a field that is no value of its column's type.
pub fn for_value(
    error: Error,
    value: &[u8],
    column: &Column,
    is_first_line: bool,
    options: &Options,
) -> Error {
    let Ok(value) = str::from_utf8(value).map(str::trim) else { return for_encoding(error) };
    let name = &column.name;
    let is_number = matches!(
        column.data_type,
        DataType::Int2
            | DataType::Int4
            | DataType::Int8
            | DataType::Float4
            | DataType::Float8
            | DataType::Numeric
    );
    let is_date =
        matches!(column.data_type, DataType::Date | DataType::Timestamp | DataType::Timestamptz);
    let has_digits = value.contains(|character: char| character.is_ascii_digit());
    let is_csv = options.format == Format::Csv;
    let hint = match error.state {
        SqlState::CharacterNotInRepertoire => return for_encoding(error),
        SqlState::BadCopyFileFormat => return error,
        SqlState::StringDataRightTruncation | SqlState::NumericValueOutOfRange => {
            format!(
                "The column is of type {}. Shorten the value, or use a wider type.",
                column.type_name()
            )
        }
        _ if value.is_empty() && options.null.is_empty() => {
            format!(
                "For NULL, leave the field empty, without spaces. If it is \"\", add FORCE_NULL ({name})."
            )
        }
        _ if value.is_empty() || MISSING.iter().any(|word| value.eq_ignore_ascii_case(word)) => {
            format!("If this stands for a missing value, add NULL '{value}'.")
        }
        _ if is_first_line && !has_digits => {
            "If the first line names the columns, add HEADER.".into()
        }
        _ if value.eq_ignore_ascii_case(name) => {
            "This line names the columns. Only the first may, so remove what is above or repeated."
                .into()
        }
        _ if !is_csv && value.starts_with('"') => "The value is in quotes. Add FORMAT csv.".into(),
        _ if is_number && has_digits && value.contains(',') => {
            "Write numbers with a decimal point \
             rather than a decimal comma, and with no separator between thousands."
                .into()
        }
        _ if is_number && value.parse::<f64>().is_ok() => {
            "Write a whole number without a decimal point, or use a numeric column.".into()
        }
        _ if is_number && has_digits => format!(
            "Write a plain {}, with no unit, currency sign or separator between thousands.",
            column.data_type
        ),
        _ if is_date && has_digits => "Write dates as 2024-12-31. For dates that start with the \
             day, first run SET datestyle = 'ISO, DMY'."
            .into(),
        _ if error.hint.is_some() => return error,
        _ => {
            format!("Correct the value or remove the line, or load \"{name}\" into a text column.")
        }
    };
    error.with_hint(hint)
}

/// Advises on a row, as the client gave it, that its table refuses.
pub fn for_row(error: Error, given: &[u8]) -> Error {
    match error.state {
        SqlState::NotNullViolation if row::datums(given).all(|datum| datum.is_null()) => {
            error.with_hint("The line has no values. Remove it.")
        }
        SqlState::NotNullViolation => error.with_hint("Give the column a value on every line."),
        _ => error,
    }
}

fn for_encoding(error: Error) -> Error {
    error.with_hint(format!("The file may be in Latin-1, Windows-1252 or UTF-16. {SAVE_AS_UTF8}"))
}
