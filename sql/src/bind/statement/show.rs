//! SHOW and DESCRIBE, answered from the catalog.

use freshet_catalog::{Body, DATABASE, DEFAULT_SCHEMA, Object, ObjectId, SystemTable};
use freshet_expr::{Expr, OnError, evaluate};
use freshet_types::{Batch, DataType, Datum, Field, Result, error, row};

use super::ddl::{kind_of, wrong_kind};
use crate::Command;
use crate::bind::{Binder, name};
use crate::parse::syntax::{Kind, Name, Show};

const COLUMN_FIELDS: &[&str] = &["Name", "Type", "Is Hidden", "Description"];

/// The leading values of a row. The rest are NULL.
type Row = Vec<String>;

impl Binder<'_> {
    pub(super) fn show(&self, show: &Show) -> Result<Command> {
        let (fields, rows): (&[&str], Vec<Row>) = match show {
            Show::Objects { kind, schema, like } => {
                (&["Name"], self.object_rows(*kind, schema.as_ref(), like)?)
            }
            Show::Databases { like } => (&["Name"], self.matching([vec![DATABASE.into()]], like)?),
            Show::Schemas { like } => {
                (&["Name"], self.matching(name::SCHEMAS.map(|schema| vec![schema.into()]), like)?)
            }
            Show::Columns { relation, like } => {
                (COLUMN_FIELDS, self.matching(column_rows(self.object(relation)?), like)?)
            }
            Show::Describe(path) => (COLUMN_FIELDS, description(self.object(path)?)),
            Show::Create(kind, path) => {
                let object = self.object(path)?;
                if object.body == Body::System {
                    return Err(error!(WrongObjectType, "{object} has no definition"));
                }
                if kind_of(object) != *kind {
                    let hint = format!("Use SHOW {}.", kind_of(object).create_tag());
                    return Err(wrong_kind(object, *kind).with_hint(hint));
                }
                let name = format!("{}.{}", object.schema, object.name);
                (&["Name", "Create Sql"], vec![vec![name, object.definition.clone()]])
            }
        };
        let mut batch = Batch::new();
        for row in &rows {
            let value =
                |index| row.get(index).map_or(Datum::Null, |text: &String| Datum::text(text));
            batch.push_datums((0..fields.len()).map(value), 1);
        }
        let fields = fields.iter().map(|&name| Field::new(name, DataType::Varchar)).collect();
        Ok(Command::Show { fields, rows: batch })
    }

    /// Qualified names, in order. The pattern is matched against the name without its schema.
    fn object_rows(
        &self,
        kind: Kind,
        schema: Option<&Name>,
        like: &Option<String>,
    ) -> Result<Vec<Row>> {
        let position = schema.map(|schema| schema.position);
        let schema = schema.map_or(DEFAULT_SCHEMA, |schema| &schema.text);
        name::check_schema(schema).map_err(|error| error.at(position))?;
        let catalog = self.context.catalog;
        let system = SystemTable::ALL.into_iter().filter_map(|t| catalog.get(ObjectId(t as u32)));
        let objects = system.chain(catalog.user_objects()).filter(|object| {
            !object.internal && object.schema == schema && kind_of(object) == kind
        });
        let mut rows = self.matching(objects.map(|object| vec![object.name.clone()]), like)?;
        rows.sort();
        Ok(rows.into_iter().map(|row| vec![format!("{schema}.{}", row[0])]).collect())
    }

    /// The rows whose first value matches the pattern of LIKE, if there is one.
    fn matching(
        &self,
        rows: impl IntoIterator<Item = Row>,
        like: &Option<String>,
    ) -> Result<Vec<Row>> {
        let Some(pattern) = like else { return Ok(rows.into_iter().collect()) };
        let mut matched = Vec::new();
        for row in rows {
            let operands =
                [&row[0], pattern].map(|t| Expr::constant(Datum::text(t), DataType::Text));
            let test = Expr::operator("~~", operands.into(), self.zone())?;
            let mut result = Vec::new();
            evaluate(&[test], &mut result, &mut OnError::Raise)?;
            if row::datum(&result, 0) == Datum::Bool(true) {
                matched.push(row);
            }
        }
        Ok(matched)
    }
}

fn column_rows(object: &Object) -> Vec<Row> {
    let columns = object.relation.columns.iter();
    columns.map(|c| vec![c.name.clone(), c.data_type.to_string(), c.hidden.to_string()]).collect()
}

fn description(object: &Object) -> Vec<Row> {
    let relation = &object.relation;
    let key: Vec<&str> = relation.key.iter().map(|&c| &*relation.columns[c].name).collect();
    let mut rows = column_rows(object);
    if !key.is_empty() {
        rows.extend(
            ["primary key", "distribution key"].map(|row| vec![row.into(), key.join(", ")]),
        );
    }
    rows.push(vec!["table description".into(), object.name.clone()]);
    rows
}
