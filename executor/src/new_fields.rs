//! Fields that a source's messages have gained since its columns were inferred.
//!
//! Each is reported once. Its name is committed with the error row, so that neither a restart nor
//! a second reader repeats it.

use std::collections::BTreeSet;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::{NewField, Partition};

use crate::problems::{Problem, ProblemKind};

/// A field that a reader has met, with its source and its partition.
pub type Sighting = (ObjectId, Partition, NewField);

/// How many reported fields of one source may be without a column. No more are reported until
/// some of them get one.
const MAX_REPORTED: usize = 100;

/// The error row for a field, unless it is among those `reported`, which it then joins.
pub fn report(
    source: &Object,
    reported: &mut BTreeSet<String>,
    partition: Partition,
    field: NewField,
) -> Option<Problem> {
    let has_column = |name: &str| source.relation.position(name).is_some();
    reported.retain(|name| !has_column(name));
    // Its chunk may have been decoded before the column was added.
    if has_column(&field.name) || reported.len() >= MAX_REPORTED {
        return None;
    }
    reported.insert(field.name.clone()).then_some(())?;
    let mut message = describe(source, &field);
    if reported.len() == MAX_REPORTED {
        message +=
            &format!(" That makes {MAX_REPORTED} without a column, so no more are reported.");
    }
    tracing::warn!("{source}: {}", message.replace(char::is_control, " "));
    let location = Problem::message_location(partition, field.offset);
    Some(Problem { kind: ProblemKind::NewField, location, message, payload: field.payload })
}

/// Says that a field is not read, and how it could be.
pub fn describe(source: &Object, field: &NewField) -> String {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let name = quoted(&field.name);
    let Some(data_type) = &field.data_type else {
        return format!("new field {name} is not read, as no column can have that name.");
    };
    let (alter, schema) = (source.kind().tag("ALTER"), quoted(&source.schema));
    format!(
        "new field {name} has no column. To read it: {alter} {schema}.{} ADD COLUMN {name} \
         {data_type};",
        quoted(&source.name)
    )
}
