//! The functions that count the positions in an `int2vector` or an `oidvector`, which start at 0.
//!
//! To every other function a vector is an array.

use freshet_types::DataType::{Int2Vector, Int4, OidVector, Text};
use freshet_types::{Datum, text};

use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    for vector in &[Int2Vector, OidVector] {
        table.add("array_lower", [vector, &Int4], Int4, |a, _| Ok(bound(a, 0))).infallible();
        table
            .add("array_upper", [vector, &Int4], Int4, |a, _| Ok(bound(a, length(a[0]) - 1)))
            .infallible();
        table.add("array_dims", [vector], Text, |a, context| {
            Ok(Datum::text(context.arena.alloc_str(&format!("[0:{}]", length(a[0]) - 1))))
        });
        let element = vector.vector_element().expect("it is a vector");
        table
            .add("array_position", [vector, element], Int4, |a, _| {
                let found = text::vector_elements(a[0].bytes()).position(|number| number == a[1]);
                Ok(found.map_or(Datum::Null, |position| Datum::Int(position as i64)))
            })
            .infallible();
        const NAME: &str = "generate_subscripts";
        table.add_set(NAME, [vector, &Int4], [(NAME, Int4)], |a, _, rows| {
            let count = if a[1].int() == 1 { length(a[0]) } else { 0 };
            (0..count).for_each(|position| rows.push_datums([Datum::Int(position)], 1));
            Ok(())
        });
    }
}

fn length(vector: Datum<'_>) -> i64 {
    text::vector_elements(vector.bytes()).count() as i64
}

/// The bound, if the second argument names the one dimension.
fn bound(a: &[Datum<'_>], position: i64) -> Datum<'static> {
    if a[1].int() == 1 { Datum::Int(position) } else { Datum::Null }
}
