//! CREATE SINK, to another system or into a table.

use freshet_catalog::{Body, Object, Relation, UNASSIGNED};
use freshet_plan::Plan;
use freshet_types::{ConnectorSpec, DataType, Field, Options, Result, error};

use super::create::materialized;
use super::dml::generated_always;
use super::insert::{Target, fit_targets, listed_targets};
use super::relation::scan;
use crate::bind::Binder;
use crate::bind::query::Rows;
use crate::parse::syntax::{SinkInput, TableSink};

impl<'a> Binder<'a> {
    /// A sink delivers stored rows, so anything else gets an internal view to store them.
    pub(super) fn sink(
        &mut self,
        object: impl Fn(Relation, Body) -> Object,
        input: &'a SinkInput,
        connector: &ConnectorSpec,
        closes: bool,
    ) -> Result<Vec<Object>> {
        let sink = |from| Body::Sink { from, connector: connector.clone() };
        // A connector expects the visible columns to come first.
        if let Some(from) = self.stored_input(input)?.filter(|_| !closes)
            && from.relation.visible().enumerate().all(|(nth, (position, _))| nth == position)
        {
            return Ok(vec![object(from.relation.clone(), sink(from.id))]);
        }
        let (relation, plan) = materialized(self.sink_rows(input, &[])?, &[], closes)?;
        let view = Object { internal: true, ..object(relation.clone(), Body::View(plan)) };
        Ok(vec![view, object(relation, sink(UNASSIGNED))])
    }

    pub(super) fn table_sink(
        &mut self,
        object: impl Fn(Relation, Body) -> Object,
        sink: &'a TableSink,
        closes: bool,
    ) -> Result<Vec<Object>> {
        let TableSink { input, table, columns: names, options } = sink;
        let table = self.writable(table)?;
        let mut targets = listed_targets(table, names)?;
        if names.is_empty() {
            targets.retain(|target| target.column.generated.is_none());
        }
        if let Some(Target { column, .. }) = targets.iter().find(|t| t.column.generated.is_some()) {
            return Err(generated_always(column));
        }
        let wanted: Vec<DataType> = targets.iter().map(|t| t.column.data_type.clone()).collect();
        let rows = self.sink_rows(input, &wanted)?;
        fit_targets(&mut targets, rows.fields.len(), "the sink")?;
        let fields: Vec<Field> = targets.iter().map(|target| target.column.field()).collect();
        let plan = self.converted(rows.plan, &targets)?;
        let (relation, plan) = materialized(Rows { plan, fields }, &[], closes)?;
        let columns: Vec<usize> = targets.iter().map(|target| target.index).collect();
        let deletes = takes_deletes(options, relation.append_only)?;
        if deletes {
            check_takes_updates(table, &columns)?;
        }
        self.note_use(table.id, columns.iter().copied().collect());
        let sink = |plan: Plan| {
            let (plan, columns) = (plan.select(0..columns.len()), columns.clone());
            object(relation.clone(), Body::TableSink { plan, into: table.id, columns, deletes })
        };
        if relation.append_only || self.stored_input(input)?.is_some() {
            return Ok(vec![sink(plan)]);
        }
        // While it reads the existing data, this query gives rows that it then takes back. A view
        // keeps those from the table.
        let view = Object { internal: true, ..object(relation.clone(), Body::View(plan)) };
        let sink = sink(Plan::Scan(scan(UNASSIGNED, &view.name, &relation)));
        Ok(vec![view, sink])
    }

    /// The table or materialized view that a sink reads as it is.
    fn stored_input(&self, input: &SinkInput) -> Result<Option<&'a Object>> {
        let SinkInput::Relation(path) = input else { return Ok(None) };
        let from = &**self.readable(path)?;
        Ok(matches!(from.body, Body::Table(_) | Body::View(_)).then_some(from))
    }

    fn sink_rows(&mut self, input: &'a SinkInput, wanted: &[DataType]) -> Result<Rows> {
        match input {
            SinkInput::Query(query) => self.query(query, wanted),
            SinkInput::Relation(path) => {
                let from = self.readable(path)?;
                let visible = from.relation.visible().map(|(position, _)| position);
                let plan = self.read_relation(from)?.0.select(visible);
                Ok(Rows { plan, fields: from.relation.visible_fields() })
            }
        }
    }
}

/// Whether a sink into a table has deletes to make, given its options.
fn takes_deletes(options: &Options, is_append_only: bool) -> Result<bool> {
    let (mut only_appends, mut is_forced) = (false, false);
    for (name, value) in &options.0 {
        match (&**name, &*value.to_ascii_lowercase()) {
            ("type", kind @ ("append-only" | "upsert")) => only_appends = kind == "append-only",
            ("force_append_only", flag @ ("true" | "false")) => is_forced = flag == "true",
            _ => {
                return Err(error!(
                    InvalidParameterValue,
                    "invalid option \"{name}\" for a sink into a table"
                )
                .with_hint("It takes type = 'append-only' or 'upsert', and force_append_only.")
                .in_option(name));
            }
        }
    }
    if only_appends && !is_append_only && !is_forced {
        return Err(error!(
            InvalidObjectDefinition,
            "the query of an append-only sink updates or deletes rows"
        )
        .with_hint(
            "Add force_append_only = 'true' to insert each new version and ignore deletes.",
        ));
    }
    Ok(!is_append_only && !is_forced)
}

/// Refuses a table in which a sink that gives `columns` could not find its rows again.
fn check_takes_updates(table: &Object, columns: &[usize]) -> Result<()> {
    let relation = &table.relation;
    let is_given = |&position: &usize| match &relation.columns[position].generated {
        Some(value) => value.columns().iter().all(|read| columns.contains(read)),
        None => columns.contains(&position),
    };
    let detail = if relation.append_only {
        "The table is APPEND ONLY.".to_owned()
    } else if relation.row_id().is_some() {
        "The table has no primary key.".to_owned()
    } else if !relation.key.iter().all(is_given) {
        format!("The sink does not give its whole primary key ({}).", relation.names(&relation.key))
    } else {
        return Ok(());
    };
    Err(error!(InvalidObjectDefinition, "{table} cannot take the updates and deletes of this sink")
        .with_detail(detail)
        .with_hint("To ignore deletes, add WITH (force_append_only = 'true')."))
}
