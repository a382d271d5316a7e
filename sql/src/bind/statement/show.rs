//! SHOW and DESCRIBE, answered from the catalog.

use freshet_catalog::{Body, Column, Kind, Object};
use freshet_expr::{Expr, OnError, evaluate};
use freshet_types::{Batch, DataType, Datum, Field, Result, error, row};

use super::target::check_kind;
use crate::Command;
use crate::bind::Binder;
use crate::parse::reprint;
use crate::parse::syntax::{Name, Show};

const FUNCTION_FIELDS: &[&str] = &["Name", "Arguments", "Return Type", "Language"];
const INDEX_FIELDS: &[&str] = &["Name", "On", "Key", "Include", "Distributed By"];
const COLUMN_FIELDS: &[&str] = &["Name", "Type", "Is Hidden", "Description"];

/// The leading values of a row. The rest are NULL, as is an empty one.
type Row = Vec<String>;

impl Binder<'_> {
    pub(super) fn show(&self, show: &Show) -> Result<Command> {
        let (fields, rows): (&[&str], Vec<Row>) = match show {
            Show::Objects { kind, schema, like } => {
                let fields = match kind {
                    Kind::Function => FUNCTION_FIELDS,
                    Kind::Connection => &["Name", "Type", "Properties"],
                    Kind::Subscription => &["Name", "Retention Seconds"],
                    _ => &["Name"],
                };
                (fields, self.object_rows(*kind, schema.as_ref(), like)?)
            }
            Show::Databases { like } => {
                let mut names: Vec<Row> =
                    self.context.catalog.databases().map(|d| vec![d.name.clone()]).collect();
                names.sort();
                (&["Name"], self.matching(names, like)?)
            }
            Show::Indexes(path) => {
                let on = self.object(path)?;
                (
                    INDEX_FIELDS,
                    self.context.catalog.indexes(on.id).map(|i| index_row(i, on)).collect(),
                )
            }
            Show::Columns { relation, like } => {
                (COLUMN_FIELDS, self.matching(column_rows(self.object(relation)?), like)?)
            }
            Show::Describe(path) => (COLUMN_FIELDS, self.description(self.object(path)?)),
            Show::Create(target) => {
                let object = self.target(target)?;
                if object.definition.is_empty() {
                    return Err(error!(WrongObjectType, "{object} has no definition"));
                }
                check_kind(object, target.kind, "SHOW CREATE")?;
                let definition = reprint::definition(object, self.context.catalog);
                (&["Name", "Create Sql"], vec![vec![full_name(object), definition]])
            }
        };
        let mut batch = Batch::new();
        for row in &rows {
            let value = |index| {
                row.get(index)
                    .filter(|text: &&String| !text.is_empty())
                    .map_or(Datum::Null, |text| Datum::text(text))
            };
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
        let catalog = self.context.catalog;
        let schemas: Vec<&str> = match schema {
            Some(name) => vec![&catalog.schema(&name.text).map_err(|e| e.at(name.position))?.name],
            None if kind == Kind::Schema => vec![""],
            None => self.search_path().listed().collect(),
        };
        let mut rows = Vec::new();
        for object in catalog.local_objects().filter(|o| !o.internal && o.kind() == kind) {
            if schemas.contains(&&*object.schema)
                && !self.matching([vec![object.name.clone()]], like)?.is_empty()
            {
                rows.push([vec![full_name(object)], self.particulars(object)].concat());
            }
        }
        rows.sort();
        Ok(rows)
    }

    /// What a list says of an object besides its name.
    fn particulars(&self, object: &Object) -> Row {
        match &object.body {
            Body::Function(f) => vec![f.signature(), f.result.to_string(), "SQL".into()],
            Body::Subscription { retention_seconds, .. } => vec![retention_seconds.to_string()],
            Body::Connection(spec) => {
                let mut options = self.context.catalog.shown_options(spec);
                let kind = options.remove("type").unwrap_or_default().to_lowercase();
                let options = options.iter().map(|(name, value)| format!("{name} = {value}"));
                vec![kind, Vec::from_iter(options).join(", ")]
            }
            _ => Vec::new(),
        }
    }

    fn description(&self, object: &Object) -> Vec<Row> {
        let relation = &object.relation;
        let mut rows = column_rows(object);
        if !relation.key.is_empty() && object.body != Body::System {
            let key = relation.names(&relation.key);
            rows.extend(
                ["primary key", "distribution key"].map(|row| vec![row.into(), key.clone()]),
            );
        }
        for index in self.context.catalog.indexes(object.id) {
            let row = index_row(index, object);
            let include =
                if row[3].is_empty() { String::new() } else { format!(" include({})", row[3]) };
            let comment = index.comment.clone().unwrap_or_default();
            rows.push(vec![
                index.name.clone(),
                format!("index({}){include}", row[2]),
                String::new(),
                comment,
            ]);
        }
        let comment = object.comment.clone().unwrap_or_default();
        rows.push(vec!["table description".into(), object.name.clone(), String::new(), comment]);
        rows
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

fn full_name(object: &Object) -> String {
    match object.schema.is_empty() {
        true => object.name.clone(),
        false => format!("{}.{}", object.schema, object.name),
    }
}

fn column_rows(object: &Object) -> Vec<Row> {
    let row = |column: &Column| {
        let comment = column.comment.clone().unwrap_or_default();
        vec![column.name.clone(), column.type_name(), column.hidden.to_string(), comment]
    };
    object.relation.columns.iter().filter(|column| !column.is_dropped()).map(row).collect()
}

fn index_row(index: &Object, on: &Object) -> Row {
    let (relation, expressions) =
        (&index.relation, index.index.as_ref().map_or(0, |i| i.expressions));
    let included = relation.visible().map(|(at, _)| at).filter(|&at| at >= expressions);
    vec![
        index.name.clone(),
        on.name.clone(),
        relation.names(&relation.key[..expressions]),
        relation.names(&included.collect::<Vec<_>>()),
        relation.names(&relation.key),
    ]
}
