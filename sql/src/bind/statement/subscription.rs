//! Subscriptions, and the statements that read a relation's changes.

use std::sync::Arc;

use freshet_catalog::{Body, Kind, Object, ObjectId, Privilege};
use freshet_expr::Coercion;
use freshet_plan::{Plan, optimize};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast;

use super::relation::scan;
use super::target::wrong_kind;
use crate::bind::expression::Site;
use crate::bind::scope::Scope;
use crate::bind::{Binder, name};
use crate::parse::reprint::with_options;
use crate::parse::subscription::RETENTION;
use crate::parse::syntax::{Name, Target};

/// Where the reading of a subscription starts.
#[derive(Clone, Debug)]
pub enum Start<Time = Box<Plan>> {
    /// With the relation's rows, and then the changes after those.
    Full,
    /// After the latest commit.
    Now,
    /// At the oldest change that is retained.
    Begin,
    /// At the time, in Unix milliseconds, that is the one value of a plan.
    Since(Time),
}

/// The columns with which the changes of a table or view are read.
pub fn change_fields(from: &Object) -> Vec<Field> {
    let own = [Field::new("op", DataType::Varchar), Field::new("rw_timestamp", DataType::Int8)];
    from.relation.visible_fields().into_iter().chain(own).collect()
}

/// Gives the visible columns of a table's or view's rows.
pub fn existing_rows(from: &Object) -> Plan {
    let visible = from.relation.visible().map(|(position, _)| position);
    optimize(Plan::Scan(scan(from.id, &from.name, &from.relation)).select(visible))
}

impl<'a> Binder<'a> {
    /// A relation whose changes the user may follow.
    pub(super) fn subscribable(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        let from = self.object(path)?;
        self.check_privilege(Privilege::Select, from)?;
        let checked = match from.body {
            Body::Table(_) | Body::View(_) if from.index.is_none() => from.check_readable(),
            Body::Subscription { .. } => Err(not_read_by_select(from)),
            _ => Err(error!(WrongObjectType, "cannot subscribe to {from}")
                .with_hint("Subscribe to a table or a materialized view.")),
        };
        checked.map(|()| from).map_err(|error| error.at(name::start(path)))
    }

    /// The subscription that a cursor is declared for, and where that starts.
    pub(super) fn followed(
        &mut self,
        path: &[Name],
        start: &'a Start<Box<ast::Expr>>,
    ) -> Result<(ObjectId, Start)> {
        let target = Target { kind: Kind::Subscription, path: path.to_vec(), parameters: None };
        let subscription = self.target(&target).map_err(|error| error.at(name::start(path)))?;
        if subscription.kind() != Kind::Subscription {
            return Err(wrong_kind(subscription, Kind::Subscription).at(name::start(path)));
        }
        self.check_privilege(Privilege::Select, subscription)?;
        let start = match start {
            Start::Full => Start::Full,
            Start::Now => Start::Now,
            Start::Begin => Start::Begin,
            Start::Since(time) => {
                let scope = Scope::default();
                let operand = self.operand(time, &Site::new(&scope, "SINCE"))?;
                let time = self.coerce(operand, &DataType::Int8, Coercion::Assignment);
                let time = time.map_err(|error| {
                    error.with_hint("SINCE takes milliseconds since 1970, now() or begin().")
                })?;
                let plan = self.values_plan(vec![vec![time]], vec![DataType::Int8])?;
                Start::Since(Box::new(optimize(plan)))
            }
        };
        Ok((subscription.id, start))
    }
}

pub(super) fn not_read_by_select(subscription: &Object) -> Error {
    error!(WrongObjectType, "cannot read from {subscription} in this way")
        .with_hint("Use DECLARE ... SUBSCRIPTION CURSOR FOR, and then FETCH.")
}

/// Gives a subscription a retention, which was `written` so.
pub(super) fn set_retention(subscription: &mut Object, seconds: u32, written: &str) {
    if let Body::Subscription { retention_seconds, .. } = &mut subscription.body {
        *retention_seconds = seconds;
    }
    let option = |_: &str, _| Some(format!("{RETENTION} = {written}"));
    subscription.definition = with_options(&subscription.definition, option, []);
}
