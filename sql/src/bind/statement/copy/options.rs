//! The options of COPY. Those that pass are unambiguous: what is written can be read back.

use freshet_types::{Error, Result, error};

use crate::parse::copy::{Argument, CopyOption};

/// How the rows of a COPY are written as bytes.
#[derive(Clone, Debug)]
pub struct Options {
    /// The format. The other options mean nothing to the binary one.
    pub format: Format,
    /// What the first line is.
    pub header: Header,
    /// What separates fields.
    pub delimiter: u8,
    /// The unquoted field that means NULL.
    pub null: String,
    /// The unquoted field that means the column's default.
    pub default: Option<String>,
    /// What encloses a field of CSV.
    pub quote: u8,
    /// What makes the quote, or itself, an ordinary character within quotes.
    pub escape: u8,
    /// For each column, whether every value is written in quotes.
    pub force_quote: Vec<bool>,
    /// For each column, whether an unquoted [`Options::null`] is read as text.
    pub force_not_null: Vec<bool>,
    /// For each column, whether a quoted [`Options::null`] is read as NULL.
    pub force_null: Vec<bool>,
}

/// The formats of COPY.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Lines with backslash escapes.
    Text,
    /// Lines with quotes.
    Csv,
    /// The protocol's binary values, each after its length.
    Binary,
}

/// What the first line of a COPY is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// A row like the others.
    Absent,
    /// The names of the columns, which input skips.
    Present,
    /// The names of the columns, which must be the right ones.
    Matched,
}

const CSV_ONLY: [&str; 5] = ["quote", "escape", "force_quote", "force_not_null", "force_null"];
const INPUT_ONLY: [&str; 5] = ["default", "force_not_null", "force_null", "freeze", "on_error"];
/// These would be taken for part of an escape in the text format.
const ESCAPE_CHARACTERS: &[u8] = b"\\.abcdefghijklmnopqrstuvwxyz0123456789";

impl Options {
    pub(super) fn bind(given: &[CopyOption], columns: &[&str], is_input: bool) -> Result<Options> {
        let find = |name: &str| given.iter().find(|option| option.name == name);
        let format =
            find("format").map_or(Ok(Format::Text), |o| format(o).map_err(|e| e.at(o.position)))?;
        let (delimiter, null) = if format == Format::Csv { (b',', "") } else { (b'\t', "\\N") };
        let none = vec![false; columns.len()];
        let mut options = Options {
            format,
            header: Header::Absent,
            delimiter,
            null: null.to_owned(),
            default: None,
            quote: b'"',
            escape: b'"',
            force_quote: none.clone(),
            force_not_null: none.clone(),
            force_null: none,
        };
        for (index, option) in given.iter().enumerate() {
            if given[..index].iter().any(|earlier| earlier.name == option.name) {
                let error = error!(SyntaxError, "conflicting or redundant options");
                return Err(error.at(option.position));
            }
            options.set(option, columns).map_err(|error| error.at(option.position))?;
            options.check_use(&option.name, is_input).map_err(|error| error.at(option.position))?;
        }
        if find("escape").is_none() {
            options.escape = options.quote;
        }
        options.check_ambiguity().map(|()| options)
    }

    fn set(&mut self, option: &CopyOption, columns: &[&str]) -> Result<()> {
        match option.name.as_str() {
            "format" => {}
            "delimiter" => self.delimiter = character(option)?,
            "quote" => self.quote = character(option)?,
            "escape" => self.escape = character(option)?,
            "null" => self.null = text(option)?.to_owned(),
            "default" => self.default = Some(text(option)?.to_owned()),
            "header" => self.header = header(option)?,
            "force_quote" => self.force_quote = chosen(option, columns)?,
            "force_not_null" => self.force_not_null = chosen(option, columns)?,
            "force_null" => self.force_null = chosen(option, columns)?,
            // Rows are never vacuumed, so there is nothing for this to save.
            "freeze" if boolean(option).is_some() => {}
            "freeze" => return Err(error!(SyntaxError, "freeze requires a Boolean value")),
            "encoding" => check_encoding(text(option)?)?,
            "on_error" if text(option)?.eq_ignore_ascii_case("stop") => {}
            "on_error" | "reject_limit" | "log_verbosity" => {
                return Err(Error::unsupported(format!("COPY {}", option.name.to_uppercase()))
                    .with_hint("A COPY loads all its rows or none. Load doubtful ones as text."));
            }
            name => return Err(error!(SyntaxError, "option \"{name}\" not recognized")),
        }
        Ok(())
    }

    fn check_use(&self, name: &str, is_input: bool) -> Result<()> {
        let (shown, is_binary) = (name.to_uppercase(), self.format == Format::Binary);
        let way = if is_input { "FROM" } else { "TO" };
        let misdirected = format!("COPY {shown} cannot be used with COPY {way}");
        Err(match name {
            "delimiter" | "null" | "default" if is_binary => {
                error!(SyntaxError, "cannot specify {shown} in BINARY mode")
            }
            "header" if is_binary && self.header != Header::Absent => {
                error!(FeatureNotSupported, "cannot specify HEADER in BINARY mode")
            }
            "header" if !is_input && self.header == Header::Matched => {
                error!(FeatureNotSupported, "cannot use \"match\" with HEADER in COPY TO")
            }
            _ if CSV_ONLY.contains(&name) && self.format != Format::Csv => {
                error!(FeatureNotSupported, "COPY {shown} requires CSV mode")
                    .with_hint("Add FORMAT csv.")
            }
            "force_quote" if is_input => error!(FeatureNotSupported, "{misdirected}"),
            "default" if !is_input => error!(FeatureNotSupported, "{misdirected}"),
            _ if INPUT_ONLY.contains(&name) && !is_input => {
                error!(InvalidParameterValue, "{misdirected}")
            }
            _ => return Ok(()),
        })
    }

    fn check_ambiguity(&self) -> Result<()> {
        let invalid = |message: &str| Err(error!(InvalidParameterValue, "{message}"));
        let is_csv = self.format == Format::Csv;
        if !is_csv && ESCAPE_CHARACTERS.contains(&self.delimiter) {
            return invalid(&format!(
                "COPY delimiter cannot be \"{}\"",
                char::from(self.delimiter)
            ));
        }
        if is_csv && self.delimiter == self.quote {
            return invalid("COPY delimiter and quote must be different");
        }
        for (name, marker) in [("NULL", Some(&self.null)), ("DEFAULT", self.default.as_ref())] {
            let has = |byte| marker.is_some_and(|marker| marker.as_bytes().contains(&byte));
            if has(b'\n') || has(b'\r') {
                let name = name.to_lowercase();
                return invalid(&format!(
                    "COPY {name} representation cannot use newline or carriage return"
                ));
            }
            for (what, is_in) in
                [("COPY delimiter", has(self.delimiter)), ("CSV quote", is_csv && has(self.quote))]
            {
                if is_in {
                    return invalid(&format!(
                        "{what} character must not appear in the {name} specification"
                    ));
                }
            }
        }
        if self.default.as_ref() == Some(&self.null) {
            let message = "NULL specification and DEFAULT specification cannot be the same";
            return Err(error!(FeatureNotSupported, "{message}"));
        }
        Ok(())
    }
}

fn text(option: &CopyOption) -> Result<&str> {
    match &option.value {
        Argument::Text(text) => Ok(text),
        _ => Err(error!(SyntaxError, "{} requires a parameter", option.name)),
    }
}

fn format(option: &CopyOption) -> Result<Format> {
    let name = text(option)?;
    match name.to_lowercase().as_str() {
        "text" => Ok(Format::Text),
        "csv" => Ok(Format::Csv),
        "binary" => Ok(Format::Binary),
        _ => Err(error!(InvalidParameterValue, "COPY format \"{name}\" not recognized")
            .with_hint("The formats are text, csv and binary.")),
    }
}

fn character(option: &CopyOption) -> Result<u8> {
    let name = &option.name;
    let error = error!(FeatureNotSupported, "COPY {name} must be a single one-byte character");
    match text(option)?.as_bytes() {
        [b'\n' | b'\r'] => {
            Err(error!(InvalidParameterValue, "COPY {name} cannot be newline or carriage return"))
        }
        [byte] => Ok(*byte),
        b"\\t" => Err(error.with_hint("Write a tab as E'\\t'.")),
        _ => Err(error),
    }
}

fn boolean(option: &CopyOption) -> Option<bool> {
    if matches!(option.value, Argument::Absent) {
        return Some(true);
    }
    match text(option).ok()?.to_lowercase().as_str() {
        "true" | "on" | "1" => Some(true),
        "false" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn header(option: &CopyOption) -> Result<Header> {
    match boolean(option) {
        Some(true) => Ok(Header::Present),
        Some(false) => Ok(Header::Absent),
        None if text(option)?.eq_ignore_ascii_case("match") => Ok(Header::Matched),
        None => Err(error!(SyntaxError, "header requires a Boolean value or \"match\"")),
    }
}

/// For each column, whether the option names it.
fn chosen(option: &CopyOption, columns: &[&str]) -> Result<Vec<bool>> {
    let name = &option.name;
    let listed = match &option.value {
        Argument::Star => return Ok(vec![true; columns.len()]),
        Argument::Columns(listed) => listed,
        _ => {
            let message = format!("argument to option \"{name}\" must be a list of column names");
            return Err(error!(InvalidParameterValue, "{message}"));
        }
    };
    if let Some(other) = listed.iter().find(|column| !columns.contains(&&*column.text)) {
        let (name, column) = (name.to_uppercase(), &other.text);
        let message = format!("{name} column \"{column}\" not referenced by COPY");
        return Err(error!(InvalidColumnReference, "{message}").at(other.position));
    }
    Ok(columns.iter().map(|column| listed.iter().any(|name| name.text == *column)).collect())
}

fn check_encoding(name: &str) -> Result<()> {
    match name.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" | "unicode" => Ok(()),
        _ => Err(Error::unsupported(format!("COPY in encoding \"{name}\""))
            .with_hint("Only UTF8 is. Convert the file, for example with iconv.")),
    }
}
