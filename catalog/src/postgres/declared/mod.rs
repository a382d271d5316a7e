//! The relations of `pg_catalog`, `information_schema` and `rw_catalog`.
//!
//! They have some 2,000 columns, of which most servers are never asked for one. So they are kept as
//! text, and each becomes an [`Object`] only when it is first named.
//!
//! A paragraph of the text is a name, an OID, and the columns with their types as `pg_type` names
//! them. A `!` marks a column that is never NULL.

use std::sync::{Arc, LazyLock, OnceLock};

use freshet_types::DataType;

use crate::{Body, Column, Object, ObjectId, Relation};

const TEXTS: [(&str, &str); 4] = [
    ("pg_catalog", include_str!("catalogs.txt")),
    ("pg_catalog", include_str!("views.txt")),
    ("information_schema", include_str!("information_schema.txt")),
    ("rw_catalog", include_str!("rw_catalog.txt")),
];

/// Only a superuser may read these, as in PostgreSQL.
const RESTRICTED: [&str; 2] = ["pg_authid", "pg_shadow"];

/// Columns that PostgreSQL 17 renamed. They are kept, hidden, for psql 15 and 16.
const FORMER_COLUMNS: [(&str, &str); 2] =
    [("pg_collation", "colliculocale"), ("pg_database", "daticulocale")];

/// The hidden column that holds a relation's own OID.
pub const TABLE_OID: &str = "tableoid";

struct Declared {
    id: ObjectId,
    schema: &'static str,
    name: &'static str,
    columns: &'static str,
    object: OnceLock<Arc<Object>>,
}

/// In the order of their ids.
static DECLARED: LazyLock<Vec<Declared>> = LazyLock::new(|| {
    let paragraphs = TEXTS.into_iter().flat_map(|(schema, text)| {
        text.split("\n\n").map(move |paragraph| Declared::parse(schema, paragraph))
    });
    let mut all: Vec<_> = paragraphs.map(|d| d.expect("a name, an OID and columns")).collect();
    all.sort_by_key(|declared| declared.id);
    all
});

/// The relation with this id.
pub fn relation(id: ObjectId) -> Option<&'static Arc<Object>> {
    if id >= crate::FIRST_USER_ID {
        return None;
    }
    let position = DECLARED.binary_search_by_key(&id, |declared| declared.id).ok()?;
    Some(DECLARED[position].object())
}

/// The relation of this name.
pub fn find(schema: &str, name: &str) -> Option<&'static Arc<Object>> {
    // Every name without a schema is looked for here first.
    let may_exist = match schema {
        "pg_catalog" => name.starts_with("pg_"),
        "rw_catalog" => name.starts_with("rw_"),
        _ => schema == "information_schema",
    };
    let mut all = may_exist.then(|| DECLARED.iter())?;
    all.find(|declared| declared.name == name && declared.schema == schema).map(Declared::object)
}

/// Every relation.
pub fn relations() -> impl Iterator<Item = &'static Arc<Object>> {
    DECLARED.iter().map(Declared::object)
}

impl Declared {
    fn parse(schema: &'static str, paragraph: &'static str) -> Option<Declared> {
        let (heading, columns) = paragraph.split_once('\n')?;
        let (name, id) = heading.split_once(' ')?;
        let id = ObjectId(id.parse().ok()?);
        Some(Declared { id, schema, name, columns, object: OnceLock::new() })
    }

    fn object(&self) -> &Arc<Object> {
        self.object.get_or_init(|| {
            let columns = self.columns.split(',').map(|text| column(text.trim()));
            let columns = columns.map(|column| column.expect("a name and a known type"));
            let mut relation = Relation { columns: columns.collect(), ..Relation::default() };
            let hidden = |name, data_type| Column { hidden: true, ..Column::new(name, data_type) };
            let former = FORMER_COLUMNS.into_iter().filter(|&(of, _)| of == self.name);
            relation.columns.extend(former.map(|(_, name)| hidden(name, DataType::Text)));
            relation.columns.push(hidden(TABLE_OID, DataType::Oid));
            relation = relation.keyed_by_row_id();
            relation.columns.shrink_to_fit();
            Arc::new(Object {
                id: self.id,
                grants: RESTRICTED.contains(&self.name).then(Default::default),
                ..Object::new(self.schema, self.name, relation, Body::System)
            })
        })
    }
}

fn column(text: &str) -> Option<Column> {
    let (name, type_name) = text.trim_end_matches('!').split_once(' ')?;
    let scalar = DataType::all().find(|t| t.short_name() == type_name.trim_start_matches('_'))?;
    let data_type = scalar.clone().nested(usize::from(type_name.starts_with('_')));
    Some(Column { not_null: text.ends_with('!'), ..Column::new(name, data_type) })
}
