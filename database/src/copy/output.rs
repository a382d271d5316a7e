//! COPY TO, byte for byte as PostgreSQL writes it. Each row is one message, as drivers expect.

use freshet_executor::Snapshot;
use freshet_plan::Plan;
use freshet_sql::copy::{Format, Header, Options};
use freshet_types::text::{self, Style};
use freshet_types::{Batch, Datum, Field, Result, row};

use super::binary;
use super::lines::END_MARKER;
use crate::Client;
use crate::perform::Attempt;

impl Attempt<'_> {
    /// Sends the rows of a plan, and tells how many.
    pub(super) fn copy_out(
        &mut self,
        plan: &Plan,
        fields: &[Field],
        options: &Options,
        snapshot: Snapshot,
    ) -> Result<usize> {
        let strict = self.settings.is_on("batch_expr_strict_mode");
        let mut query = self.query(plan, &snapshot, &Batch::new(), strict)?;
        drop(snapshot);
        let mut encoder = Encoder::start(fields, options, self.settings.style(), self.client)?;
        let mut count = 0;
        while let Some(rows) = query.next_batch()? {
            encoder.send(&rows, self.client)?;
            count += rows.len();
        }
        encoder.end(self.client).map(|()| count)
    }
}

/// The data of one COPY TO.
pub struct Encoder<'a> {
    fields: &'a [Field],
    writer: LineWriter<'a>,
    /// What goes before the next row.
    message: Vec<u8>,
}

impl<'a> Encoder<'a> {
    /// Announces the data, and sends its header.
    pub fn start(
        fields: &'a [Field],
        options: &'a Options,
        style: Style,
        client: &mut dyn Client,
    ) -> Result<Encoder<'a>> {
        let is_binary = options.format == Format::Binary;
        client.start_copy_out(is_binary, fields.len())?;
        let mut writer = LineWriter { options, style, width: fields.len(), value: Vec::new() };
        let mut message = Vec::new();
        if is_binary {
            binary::write_header(&mut message);
        } else if options.header != Header::Absent {
            let names = fields.iter().map(|field| Datum::text(&field.name));
            writer.write(&mut message, names, &[])?;
            client.send_copy_data(&std::mem::take(&mut message))?;
        }
        Ok(Encoder { fields, writer, message })
    }

    pub fn send(&mut self, rows: &Batch, client: &mut dyn Client) -> Result<()> {
        let (options, message) = (self.writer.options, &mut self.message);
        for (row, _) in rows.iter() {
            match options.format {
                Format::Binary => binary::write_row(message, row, self.fields)?,
                _ => self.writer.write(message, row::datums(row), &options.force_quote)?,
            }
            client.send_copy_data(message)?;
            message.clear();
        }
        Ok(())
    }

    fn end(mut self, client: &mut dyn Client) -> Result<()> {
        if self.writer.options.format == Format::Binary {
            binary::write_trailer(&mut self.message);
            client.send_copy_data(&self.message)?;
        }
        client.end_copy_out()
    }
}

struct LineWriter<'a> {
    options: &'a Options,
    style: Style,
    width: usize,
    /// The text of the value being written.
    value: Vec<u8>,
}

impl LineWriter<'_> {
    fn write<'d>(
        &mut self,
        out: &mut Vec<u8>,
        datums: impl Iterator<Item = Datum<'d>>,
        force_quote: &[bool],
    ) -> Result<()> {
        for (index, datum) in datums.take(self.width).enumerate() {
            if index > 0 {
                out.push(self.options.delimiter);
            }
            if datum.is_null() {
                out.extend_from_slice(self.options.null.as_bytes());
                continue;
            }
            self.value.clear();
            text::try_write(&mut self.value, datum, &self.style)?;
            match self.options.format {
                Format::Csv if force_quote.get(index) == Some(&true) || self.needs_quotes() => {
                    self.write_quoted(out);
                }
                Format::Csv => out.extend_from_slice(&self.value),
                _ => self.write_escaped(out),
            }
        }
        out.push(b'\n');
        Ok(())
    }

    fn needs_quotes(&self) -> bool {
        let Options { delimiter, quote, null, .. } = self.options;
        self.value == null.as_bytes()
            || (self.width == 1 && self.value == END_MARKER)
            || self.value.iter().any(|byte| [*delimiter, *quote, b'\n', b'\r'].contains(byte))
    }

    fn write_quoted(&self, out: &mut Vec<u8>) {
        let Options { quote, escape, .. } = *self.options;
        out.push(quote);
        for &byte in &self.value {
            if byte == quote || byte == escape {
                out.push(escape);
            }
            out.push(byte);
        }
        out.push(quote);
    }

    fn write_escaped(&self, out: &mut Vec<u8>) {
        for &byte in &self.value {
            match byte {
                0x08..=b'\r' => out.extend([b'\\', b"btnvfr"[usize::from(byte - 0x08)]]),
                _ if byte == b'\\' || byte == self.options.delimiter => out.extend([b'\\', byte]),
                _ => out.push(byte),
            }
        }
    }
}
