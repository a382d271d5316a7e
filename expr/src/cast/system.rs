//! The casts of the types that the catalogs are made of.

use freshet_types::DataType::{self, *};
use freshet_types::{Datum, Result, error, text};

use super::Coercion::{Assignment, Explicit, Implicit};
use super::scalar::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    register_strings(table);
    register_oids(table);
}

fn register_strings(table: &mut Table) {
    for string in &[Text, Varchar, Char] {
        for (target, coercion) in [(Name, Implicit), (InternalChar, Assignment)] {
            table.add(string, &target.clone(), coercion, move |a, context| {
                let padding: &[char] = if *string == Char { &[' '] } else { &[] };
                text::parse(
                    &target,
                    a[0].str().trim_end_matches(padding),
                    context.style,
                    context.arena,
                )
            });
        }
    }
    for source in &[Name, InternalChar, NodeTree] {
        table.add(source, &Text, Implicit, |a, _| Ok(a[0]));
    }
    table.add(&InternalChar, &Int4, Explicit, |a, _| {
        Ok(Datum::Int(text::internal_char_byte(a[0].bytes()).cast_signed().into()))
    });
    table.add(&Int4, &InternalChar, Explicit, |a, context| match i8::try_from(a[0].int()) {
        Ok(byte) => Ok(text::internal_char(byte.cast_unsigned(), context.arena)),
        Err(_) => Err(error!(NumericValueOutOfRange, "\"char\" out of range")),
    });
}

fn register_oids(table: &mut Table) {
    let kinds = || DataType::all().filter(|found| matches!(found, Oid | Reg(_)));
    for kind in kinds() {
        for integer in &[Int2, Int4] {
            table.add(integer, kind, Implicit, move |a, context| {
                of_kind(kind, a[0].int() as u32, context)
            });
        }
        table.add(&Int8, kind, Implicit, move |a, context| match a[0].int().try_into() {
            Ok(oid) => of_kind(kind, oid, context),
            Err(_) => Err(error!(NumericValueOutOfRange, "OID out of range")),
        });
        table.add(kind, &Int4, Assignment, |a, _| Ok(Datum::Int(a[0].oid().cast_signed().into())));
        table.add(kind, &Int8, Assignment, |a, _| Ok(Datum::Int(a[0].oid().into())));
        for target in kinds().filter(|target| is_alias(kind, target)) {
            table.add(kind, target, Implicit, move |a, context| {
                of_kind(target, a[0].oid(), context)
            });
        }
        let Reg(reg) = *kind else { continue };
        for string in &[Text, Varchar, Char, Name] {
            let is_implicit = reg == freshet_types::Reg::Class && matches!(string, Text | Varchar);
            table.add(string, kind, if is_implicit { Implicit } else { Explicit }, move |a, c| {
                let oid = c.environment()?.find(reg, a[0].str())?;
                of_kind(kind, oid, c)
            });
        }
    }
}

/// Whether two types are different ways to show the same OIDs.
fn is_alias(source: &DataType, target: &DataType) -> bool {
    use freshet_types::Reg::{Proc, Procedure};
    matches!(
        (source, target),
        (Oid, Reg(_)) | (Reg(_), Oid) | (Reg(Proc), Reg(Procedure)) | (Reg(Procedure), Reg(Proc))
    )
}

fn of_kind<'a>(kind: &DataType, oid: u32, context: &mut Context<'a>) -> Result<Datum<'a>> {
    let Reg(reg) = kind else { return Ok(Datum::Int(oid.into())) };
    let name = context.environment()?.name(*reg, oid);
    Ok(Datum::reg(oid, &name, context.arena))
}
