//! The limits that may follow a type's name, as in `varchar(10)`.
//!
//! A modifier is not part of a [`DataType`]: it is applied once, where a value is cast or stored.

use serde::{Deserialize, Serialize};

use crate::{DataType, Datum, Interval, Numeric, Result, check_size, datetime, error, row};

/// What the parentheses after a type's name ask for. On an array it applies to the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Modifier {
    /// The most characters in a `varchar`, or their exact number in a `char`.
    Length(u32),
    /// The digits of a `numeric`.
    Numeric {
        /// How many are significant.
        precision: u32,
        /// How many follow the point.
        scale: i32,
    },
    /// The digits in the fraction of a second of a time, timestamp or interval.
    Precision(u8),
}

impl Modifier {
    /// Appends `value` to a packed row, rounded or padded to fit. A string that is too long is cut
    /// if `may_cut` or if only spaces are lost, and is otherwise an error, which appends nothing.
    pub fn fit(&self, value: Datum<'_>, may_cut: bool, out: &mut Vec<u8>) -> Result<()> {
        let fitted = match (*self, value) {
            (_, Datum::Array(elements)) => {
                let start = out.len();
                return row::push_array(out, |out| {
                    row::datums(elements).try_for_each(|element| {
                        self.fit(element, may_cut, out)?;
                        check_size(out.len() - start)
                    })
                });
            }
            (Modifier::Length(length), Datum::Text(text)) => {
                Datum::Text(cut(text, length, may_cut, &DataType::Varchar)?.0)
            }
            (Modifier::Length(length), Datum::Char(text)) => {
                let (kept, missing) = cut(text, length, may_cut, &DataType::Char)?;
                return row::push_built(out, row::CHAR, |out| {
                    out.extend_from_slice(kept);
                    out.resize(out.len() + missing, b' ');
                    Ok(())
                });
            }
            (Modifier::Numeric { precision, scale }, Datum::Numeric(packed)) => {
                return row::push_built(out, row::NUMERIC, |out| {
                    Numeric::unpack(packed).fit(precision, scale).map(|fitted| fitted.pack(out))
                });
            }
            (Modifier::Precision(digits), _) => round_seconds(value, digits)?,
            _ => value,
        };
        row::push(out, fitted);
        Ok(())
    }
}

/// The first `length` characters, and how many fewer than that there are.
fn cut<'t>(
    text: &'t [u8],
    length: u32,
    may_cut: bool,
    data_type: &DataType,
) -> Result<(&'t [u8], usize)> {
    let mut starts = (0..text.len()).filter(|&at| text[at] & 0xc0 != 0x80);
    let missing = length as usize - starts.by_ref().take(length as usize).count();
    let (kept, lost) = text.split_at(starts.next().unwrap_or(text.len()));
    if may_cut || lost.iter().all(|&byte| byte == b' ') {
        return Ok((kept, missing));
    }
    Err(error!(StringDataRightTruncation, "value too long for type {data_type}({length})"))
}

/// Halves round away from 2000-01-01, as in PostgreSQL.
fn round_seconds(value: Datum<'_>, digits: u8) -> Result<Datum<'_>> {
    let unit = 10i128.pow(6u32.saturating_sub(digits.into()));
    let round = |micros: i64| {
        let micros = i128::from(micros);
        (micros + micros.signum() * (unit / 2)) / unit * unit
    };
    Ok(match value {
        Datum::Timestamp(micros) | Datum::Timestamptz(micros) if datetime::is_infinite(micros) => {
            value
        }
        Datum::Time(micros) => Datum::Time(round(micros) as i64),
        Datum::Timestamp(micros) => Datum::Timestamp(datetime::check_timestamp(round(micros))?),
        Datum::Timestamptz(micros) => Datum::Timestamptz(datetime::check_timestamp(round(micros))?),
        Datum::Interval(interval) if !interval.is_infinite() => {
            let micros = i64::try_from(round(interval.micros))
                .map_err(|_| error!(DatetimeFieldOverflow, "interval out of range"))?;
            Datum::Interval(Interval { micros, ..interval })
        }
        _ => value,
    })
}
