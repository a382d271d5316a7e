//! Functions of `bytea`.
//!
//! Positions count bytes from 1, but the indexes of single bytes and bits count from 0, and a
//! byte's least significant bit comes first.

use freshet_types::DataType::{Bytea, Int4, Int8};
use freshet_types::{Datum, Result, error};

use super::reshape::overlaid;
use super::string::{TRIMS, count, negative_length};
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    for name in ["substr", "substring"] {
        table.add(name, [Bytea, Int4], Bytea, |a, _| substring(a)).infallible();
        table.add(name, [Bytea, Int4, Int4], Bytea, |a, _| substring(a));
    }
    table
        .add("position", [Bytea, Bytea], Int4, |a, _| {
            Ok(count(memchr::memmem::find(a[0].bytes(), a[1].bytes()).map_or(0, |at| at + 1)))
        })
        .infallible();
    for (name, start, end) in TRIMS {
        table.add(name, [Bytea, Bytea], Bytea, move |a, _| Ok(trim(a, start, end))).infallible();
    }
    table.add("overlay", [Bytea, Bytea, Int4], Bytea, overlay);
    table.add("overlay", [Bytea, Bytea, Int4, Int4], Bytea, overlay);
    table
        .add("bit_count", [Bytea], Int8, |a, _| {
            Ok(count(a[0].bytes().iter().map(|byte| byte.count_ones() as usize).sum()))
        })
        .infallible();
    table.add("get_byte", [Bytea, Int4], Int4, |a, _| {
        Ok(Datum::Int(a[0].bytes()[index(a, 1)?].into()))
    });
    table.add("get_bit", [Bytea, Int8], Int4, |a, _| {
        let bit = index(a, 8)?;
        Ok(Datum::Int((a[0].bytes()[bit / 8] >> (bit % 8) & 1).into()))
    });
    table.add("set_byte", [Bytea, Int4, Int4], Bytea, |a, context| {
        with_byte(a[0], index(a, 1)?, context, |_| a[2].int() as u8)
    });
    table.add("set_bit", [Bytea, Int8, Int4], Bytea, |a, context| {
        let bit = index(a, 8)?;
        let value @ (0 | 1) = a[2].int() else {
            return Err(error!(InvalidParameterValue, "new bit must be 0 or 1"));
        };
        let place = bit % 8;
        with_byte(a[0], bit / 8, context, |old| old & !(1 << place) | (value as u8) << place)
    });
}

/// Splits after so many bytes, or at the nearer end.
fn split(bytes: &[u8], count: i64) -> (&[u8], &[u8]) {
    bytes.split_at(count.clamp(0, bytes.len() as i64) as usize)
}

fn substring<'a>(a: &[Datum<'a>]) -> Result<Datum<'a>> {
    let skipped = a[1].int() - 1;
    let head = match a.get(2).map(|length| length.int()) {
        None => a[0].bytes(),
        Some(..0) => return Err(negative_length()),
        Some(length) => split(a[0].bytes(), skipped + length).0,
    };
    Ok(Datum::Bytea(split(head, skipped).1))
}

fn trim<'a>(a: &[Datum<'a>], start: bool, end: bool) -> Datum<'a> {
    let mut unwanted = [false; 256];
    a[1].bytes().iter().for_each(|&byte| unwanted[usize::from(byte)] = true);
    let is_unwanted = |byte: &&u8| unwanted[usize::from(**byte)];
    let mut bytes = a[0].bytes();
    if start {
        bytes = &bytes[bytes.iter().take_while(is_unwanted).count()..];
    }
    if end {
        bytes = &bytes[..bytes.len() - bytes.iter().rev().take_while(is_unwanted).count()];
    }
    Datum::Bytea(bytes)
}

fn overlay<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (bytes, inserted) = (a[0].bytes(), a[1].bytes());
    let (start, end) = overlaid(a, || inserted.len())?;
    let built = context.build(|out| {
        for part in [split(bytes, start).0, inserted, split(bytes, end).1] {
            out.extend_from_slice(part);
        }
        Ok(())
    });
    built.map(Datum::Bytea)
}

/// The second argument as an index into the first, in units of which a byte has `per_byte`.
fn index(a: &[Datum], per_byte: i64) -> Result<usize> {
    let (index, last) = (a[1].int(), a[0].bytes().len() as i64 * per_byte - 1);
    if (0..=last).contains(&index) {
        return Ok(index as usize);
    }
    Err(error!(ArraySubscriptError, "index {index} out of valid range, 0..{last}"))
}

fn with_byte<'a>(
    bytes: Datum<'a>,
    index: usize,
    context: &mut Context<'a>,
    change: impl FnOnce(u8) -> u8,
) -> Result<Datum<'a>> {
    let built = context.build(|out| {
        out.extend_from_slice(bytes.bytes());
        out[index] = change(out[index]);
        Ok(())
    });
    built.map(Datum::Bytea)
}
