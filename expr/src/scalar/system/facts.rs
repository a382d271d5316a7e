//! PostgreSQL's system functions whose answers depend on no catalog here.

use std::io::Write;

use freshet_types::DataType::{self, *};
use freshet_types::{Datum, Result, error};

use crate::function::Table;
use crate::kernel::{Context, Value};

const NONE: [DataType; 0] = [];
/// The OIDs below this are the system's.
const FIRST_USER_OID: u32 = 16_384;

/// In the order of their numbers.
const ENCODINGS: &str = "SQL_ASCII EUC_JP EUC_CN EUC_KR EUC_TW EUC_JIS_2004 UTF8 MULE_INTERNAL \
    LATIN1 LATIN2 LATIN3 LATIN4 LATIN5 LATIN6 LATIN7 LATIN8 LATIN9 LATIN10 WIN1256 WIN1258 WIN866 \
    WIN874 KOI8R WIN1251 WIN1252 ISO_8859_5 ISO_8859_6 ISO_8859_7 ISO_8859_8 WIN1250 WIN1253 \
    WIN1254 WIN1255 WIN1257 KOI8U SJIS BIG5 GBK UHC GB18030 JOHAB SHIFT_JIS_2004";

pub(super) fn register(table: &mut Table) {
    register_encodings(table);
    register_absences(table);
    table.add("pg_size_pretty", [Int8], Text, |a, context| pretty_size(a[0].int().into(), context));
    table.add("pg_size_pretty", [Numeric], Text, pretty_numeric_size);
    // A `pg_node_tree` holds the text of its expression.
    table.add("pg_get_expr", [NodeTree, Oid], Text, |a, _| Ok(a[0])).infallible();
    table
        .add("pg_get_expr", [NodeTree, Oid, Bool], Text, |a, _| {
            Ok(if a[2].bool() { Datum::text(without_parentheses(a[0].str())) } else { a[0] })
        })
        .infallible();
    let columns = [("option_name", Text), ("option_value", Text)];
    table.add_set("pg_options_to_table", [DataType::array(Text)], columns, |a, _, rows| {
        for option in a[0].elements() {
            if option.is_null() {
                let message = "null array element not allowed in this context";
                return Err(error!(NullValueNotAllowed, "{message}"));
            }
            let parts = option.str().split_once('=').map(|(name, value)| [name, value]);
            rows.push_datums(parts.map_or([option, Datum::Null], |all| all.map(Datum::text)), 1);
        }
        Ok(())
    });
}

fn register_encodings(table: &mut Table) {
    for name in ["getdatabaseencoding", "pg_client_encoding"] {
        table.add(name, NONE, Name, |_, _| Ok(Datum::text("UTF8"))).infallible();
    }
    table
        .add("pg_encoding_to_char", [Int4], Name, |a, _| {
            let number = usize::try_from(a[0].int()).ok();
            Ok(Datum::text(number.and_then(|at| ENCODINGS.split(' ').nth(at)).unwrap_or_default()))
        })
        .infallible();
    table
        .add("pg_char_to_encoding", [Name], Int4, |a, _| {
            let letters = |name: &str| -> String {
                name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
            };
            let sought = letters(a[0].str());
            let found = ENCODINGS.split(' ').position(|name| letters(name) == sought);
            Ok(Datum::Int(found.map_or(-1, |number| number as i64)))
        })
        .infallible();
}

/// What PostgreSQL answers where there are no standbys, tablespaces, triggers,
/// partitions, extensions or statistics objects, and no collations or operators but the system's.
fn register_absences(table: &mut Table) {
    table.add("pg_is_in_recovery", NONE, Bool, |_, _| Ok(Datum::Bool(false))).infallible();
    table.add("pg_tablespace_location", [Oid], Text, |_, _| Ok(Datum::text(""))).infallible();
    for name in [
        "pg_get_function_sqlbody",
        "pg_get_partition_constraintdef",
        "pg_get_partkeydef",
        "pg_get_statisticsobjdef",
        "pg_get_statisticsobjdef_columns",
        "pg_get_triggerdef",
    ] {
        table.add(name, [Oid], Text, |_, _| Ok(Datum::Null)).infallible();
    }
    table.add("pg_get_triggerdef", [Oid, Bool], Text, |_, _| Ok(Datum::Null)).infallible();
    let columns = [("name", Name), ("default_version", Text), ("comment", Text)];
    table.add_set("pg_available_extensions", NONE, columns, |_, _, _| Ok(()));
    let regclass = Reg(freshet_types::Reg::Class);
    table.add_set("pg_partition_ancestors", [&regclass], [("relid", &regclass)], |_, _, _| Ok(()));
    for name in [
        "pg_collation_is_visible",
        "pg_conversion_is_visible",
        "pg_opclass_is_visible",
        "pg_operator_is_visible",
        "pg_opfamily_is_visible",
        "pg_statistics_obj_is_visible",
        "pg_ts_config_is_visible",
        "pg_ts_dict_is_visible",
        "pg_ts_parser_is_visible",
        "pg_ts_template_is_visible",
    ] {
        table
            .add(name, [Oid], Bool, |a, _| {
                let is_built_in = (1..FIRST_USER_OID).contains(&a[0].oid());
                Ok(if is_built_in { Datum::Bool(true) } else { Datum::Null })
            })
            .infallible();
    }
}

/// The text of an expression, without a pair of parentheses that encloses all of it.
fn without_parentheses(text: &str) -> &str {
    let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        return text;
    };
    let (mut depth, mut quote) = (0_usize, None);
    for byte in inner.bytes() {
        match (quote, byte) {
            (Some(open), _) => quote = (byte != open).then_some(open),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(') => depth += 1,
            (None, b')') if depth == 0 => return text,
            (None, b')') => depth -= 1,
            (None, _) => {}
        }
    }
    inner
}

/// A size moves to the next unit at ten of them, and is rounded half away from zero.
fn pretty_size<'a>(bytes: i128, context: &mut Context<'a>) -> Result<Datum<'a>> {
    const UNITS: [&str; 5] = ["kB", "MB", "GB", "TB", "PB"];
    let (mut size, mut unit) = (bytes, "bytes");
    for (power, next) in (1..).zip(UNITS) {
        if size.unsigned_abs() < 10 * 1024 {
            break;
        }
        let halves = bytes / (1 << (10 * power - 1));
        (size, unit) = ((halves + halves.signum()) / 2, next);
    }
    context.text(|out| {
        _ = write!(out, "{size} {unit}");
        Ok(())
    })
}

fn pretty_numeric_size<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let size = a[0].numeric();
    let (size, unit) = match size.trunc(0)?.to_i128() {
        Some(bytes) if bytes.unsigned_abs() >= 10 * 1024 => return pretty_size(bytes, context),
        Some(_) => (size, " bytes"),
        None => {
            let halves = size.div_trunc(&(1_i64 << 49).into())?;
            (halves.add(&halves.signum())?.div_trunc(&2_i64.into())?, " PB")
        }
    };
    context.text(|out| {
        size.write(out);
        out.extend_from_slice(unit.as_bytes());
        Ok(())
    })
}
