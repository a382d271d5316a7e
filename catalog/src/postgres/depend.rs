//! `pg_depend`. As in PostgreSQL, it is a view's rule that depends on what the view reads.

use std::collections::BTreeSet;

use super::classes::has_rule;
use super::indexes::Index;
use super::oids::{self, Part};
use super::oids::{PG_ATTRDEF, PG_CLASS, PG_CONSTRAINT, PG_NAMESPACE, PG_PROC, PG_REWRITE};
use super::reader::columns;
use super::{Reader, Rows};
use crate::{FIRST_USER_ID, Object, add};

/// A catalog, an OID in it, and a column's number or 0.
type Address = (u32, u32, i16);

const NORMAL: char = 'n';
const AUTOMATIC: char = 'a';
const INTERNAL: char = 'i';

pub(super) fn pg_depend(reader: Reader, rows: &mut Rows) {
    let mut depend = |(class, oid, _): Address, on: Address, kind: char| {
        add!(rows;
            classid: class,
            objid: oid,
            refclassid: on.0,
            refobjid: on.1,
            refobjsubid: on.2,
            deptype: kind,
        );
    };
    for object in reader.objects().filter(|object| object.id >= FIRST_USER_ID) {
        let Some(own) = address(object) else { continue };
        if let Some(index) = Index::created(reader, object) {
            let read = index.expressions().flat_map(|value| value.columns());
            let read = read.map(|position| oids::attnum(&index.on.relation, position));
            for number in read.chain(index.attnums()).collect::<BTreeSet<_>>() {
                depend(own, (PG_CLASS, index.on.id.0, number), AUTOMATIC);
            }
            continue;
        }
        depend(own, (PG_NAMESPACE, reader.namespace(object), 0), NORMAL);
        if let Some(key) = Index::of_key(object) {
            let constraint = (PG_CONSTRAINT, Part::KeyConstraint.oid(object.id), 0);
            depend((PG_CLASS, key.oid, 0), constraint, INTERNAL);
            for number in key.attnums() {
                depend(constraint, (PG_CLASS, object.id.0, number), AUTOMATIC);
            }
        }
        for (number, _, column) in columns(object) {
            let value = (PG_ATTRDEF, oids::default_oid(object.id, number), 0);
            if column.generated.is_some() {
                depend(value, (PG_CLASS, object.id.0, number), INTERNAL);
            } else if column.default.is_some() {
                depend(value, (PG_CLASS, object.id.0, number), AUTOMATIC);
            }
        }
        let mut user = own;
        if has_rule(object) {
            user = (PG_REWRITE, Part::Rule.oid(object.id), 0);
            depend(user, own, INTERNAL);
        }
        used_by(reader, object).into_iter().for_each(|used| depend(user, used, NORMAL));
    }
}

fn address(object: &Object) -> Option<Address> {
    match object.function() {
        Some(_) => Some((PG_PROC, object.id.0, 0)),
        None => oids::relkind(object).map(|_| (PG_CLASS, object.id.0, 0)),
    }
}

/// The columns that a definition needs, and the objects of which it needs no column.
pub(super) fn used_by(reader: Reader, object: &Object) -> BTreeSet<Address> {
    let mut used = BTreeSet::new();
    for id in object.references.iter().map(|reference| reference.object) {
        let Some(other) = reader.catalog.get(id) else { continue };
        let Some((class, oid, _)) = address(other).filter(|_| id != object.id) else { continue };
        let needed = columns(other).filter(|&(_, position, _)| object.uses_column(id, position));
        let mut numbers: Vec<i16> = needed.map(|(number, ..)| number).collect();
        if numbers.is_empty() {
            numbers.push(0);
        }
        used.extend(numbers.into_iter().map(|number| (class, oid, number)));
    }
    used
}
