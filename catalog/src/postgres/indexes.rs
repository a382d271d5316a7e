//! Indexes and constraints. A table's primary key is listed as both.

use freshet_expr::Expr;

use super::oids::{self, Part};
use super::{Reader, Rows, types};
use crate::{Column, Object, Status, add, describe};

/// An index that was created, or that of a primary key.
pub(super) struct Index<'a> {
    pub oid: u32,
    pub name: String,
    pub on: &'a Object,
    /// `None` for a primary key.
    pub object: Option<&'a Object>,
    /// Each column with its `attnum` in the table, which is 0 for an expression.
    pub columns: Vec<(i16, &'a Column)>,
    /// How many of the first columns it is ordered by.
    pub keys: usize,
}

/// Every index of the database.
pub(super) fn all(reader: Reader<'_>) -> impl Iterator<Item = Index<'_>> {
    reader.objects().filter_map(move |o| Index::of_key(o).or_else(|| Index::created(reader, o)))
}

impl<'a> Index<'a> {
    pub fn of_key(table: &'a Object) -> Option<Index<'a>> {
        let key = oids::primary_key(table)?;
        Some(Index {
            oid: Part::KeyIndex.oid(table.id),
            name: table.key_name(),
            on: table,
            object: None,
            columns: key.iter().map(|&position| table_column(table, position)).collect(),
            keys: key.len(),
        })
    }

    pub fn created(reader: Reader<'a>, object: &'a Object) -> Option<Index<'a>> {
        let index = object.index.as_ref()?;
        let (on, keys): (&Object, _) = (reader.catalog.get(index.on)?, index.expressions);
        let values = object.index_columns().iter().zip(&object.relation.columns).take(keys);
        let ordered = values.map(|(value, own)| match value.as_column() {
            Some(position) => table_column(on, position),
            None => (0, own),
        });
        let included = describe::index_included(reader.catalog, object).into_iter();
        let columns = ordered.chain(included.map(|position| table_column(on, position))).collect();
        let name = object.name.clone();
        Some(Index { oid: object.id.0, name, on, object: Some(object), columns, keys })
    }

    pub fn attnums(&self) -> Vec<i16> {
        self.columns.iter().map(|&(number, _)| number).collect()
    }

    /// The keys that are not plain columns.
    pub fn expressions(&self) -> impl Iterator<Item = &'a Expr> + use<'a> {
        let values = self.object.map_or(&[][..], Object::index_columns);
        values.iter().take(self.keys).filter(|value| value.as_column().is_none())
    }
}

fn table_column(table: &Object, position: usize) -> (i16, &Column) {
    (oids::attnum(&table.relation, position), &table.relation.columns[position])
}

pub(super) fn pg_index(reader: Reader, rows: &mut Rows) {
    for index in all(reader) {
        let keys = index.columns[..index.keys].iter().map(|(_, c)| types::of(&c.data_type));
        let (collations, classes): (Vec<_>, Vec<_>) = keys.map(|t| (t.collation, t.class)).unzip();
        let computed = (0..index.keys).filter(|&key| index.columns[key].0 == 0);
        let keys = index.object.map(|object| describe::index_keys(reader.catalog, object));
        let texts = computed.filter_map(|key| keys.as_ref()?.get(key).cloned());
        let expressions = texts.collect::<Vec<_>>().join(", ");
        add!(rows;
            indexrelid: index.oid,
            indrelid: index.on.id,
            indnatts: index.columns.len(),
            indnkeyatts: index.keys,
            indisunique: index.object.is_none(),
            indisprimary: index.object.is_none(),
            indimmediate: true,
            indisvalid: index.object.is_none_or(|object| object.status == Status::Ready),
            indisready: true,
            indislive: true,
            indkey: index.attnums(),
            indcollation: collations,
            indclass: classes,
            indoption: vec![0; index.keys],
            indexprs: Some(expressions).filter(|text| !text.is_empty()),
        );
    }
}

pub(super) fn pg_indexes(reader: Reader, rows: &mut Rows) {
    for index in all(reader) {
        add!(rows;
            schemaname: &index.on.schema,
            tablename: &index.on.name,
            indexname: &index.name,
            indexdef: describe::index_definition(reader.catalog, index.oid),
        );
    }
}

/// No use is counted, so the counters are NULL.
pub(super) fn statistics(reader: Reader, rows: &mut Rows) {
    for index in all(reader) {
        add!(rows;
            relid: index.on.id,
            indexrelid: index.oid,
            schemaname: &index.on.schema,
            relname: &index.on.name,
            indexrelname: &index.name,
        );
    }
}

pub(super) fn pg_constraint(reader: Reader, rows: &mut Rows) {
    for key in reader.objects().filter_map(Index::of_key) {
        add!(rows;
            oid: Part::KeyConstraint.oid(key.on.id),
            conname: &key.name,
            connamespace: reader.namespace(key.on),
            contype: 'p',
            convalidated: true,
            conrelid: key.on.id,
            conindid: key.oid,
            confupdtype: ' ',
            confdeltype: ' ',
            confmatchtype: ' ',
            conislocal: true,
            connoinherit: true,
            conkey: key.attnums(),
        );
    }
}
