//! The statements about the session itself.

use std::time::Duration;

use freshet_catalog::{Kind, ObjectId};
use freshet_expr::{Coercion, can_cast};
use freshet_plan::{Plan, optimize};
use freshet_types::{DataType, Result, error};

use super::Context;
use super::subscription::Start;
use crate::bind::expression::Site;
use crate::bind::scope::Scope;
use crate::bind::{Binder, data_type};
use crate::parse::session::SessionSyntax;
use crate::parse::syntax::Syntax;
use crate::{Command, Statement};

/// A mode of a transaction: the setting that holds it, and its value.
pub type Mode = (&'static str, &'static str);

/// What such a statement does.
#[derive(Clone, Debug)]
pub enum SessionCommand {
    /// Returns the setting of this lower-case name, or all of them.
    ShowVariable(Option<String>),
    /// Changes a setting.
    Set {
        /// Its name, in lower case.
        name: String,
        /// `None` for its default. The items of a list are joined by `, `.
        value: Option<String>,
        /// Whether the change ends with the transaction.
        is_local: bool,
    },
    /// Returns the setting of this lower-case name, or every setting, to its default.
    Reset(Option<String>),
    /// Changes the modes of a transaction.
    SetModes {
        /// The new ones.
        modes: Vec<Mode>,
        /// Whether they are for the later transactions instead of this one.
        is_default: bool,
    },
    /// Opens a transaction block.
    Begin {
        /// Those that differ from the defaults.
        modes: Vec<Mode>,
        /// The command tag.
        tag: &'static str,
    },
    /// COMMIT or ROLLBACK.
    End {
        /// Which of the two.
        commits: bool,
        /// Whether another transaction with the same modes follows.
        chains: bool,
    },
    /// Makes a savepoint of this name.
    Savepoint(String),
    /// Forgets a savepoint, and those after it.
    Release(String),
    /// Undoes what has happened since a savepoint.
    RollbackTo(String),
    /// Opens a cursor.
    Declare {
        /// Its name.
        name: String,
        /// Whether it outlasts its transaction.
        is_held: bool,
        /// Whether a simple query fetches its rows in binary form.
        is_binary: bool,
        /// The SELECT that gives them.
        query: Box<Command>,
    },
    /// Opens a cursor on a subscription.
    Follow {
        /// Its name.
        name: String,
        /// Whether a simple query fetches its rows in binary form.
        is_binary: bool,
        /// The subscription.
        subscription: ObjectId,
        /// Where in that it starts.
        start: Start,
    },
    /// Lists the session's cursors.
    ShowCursors {
        /// Whether those of subscriptions, or else those of queries.
        of_subscriptions: bool,
    },
    /// FETCH or MOVE.
    Fetch {
        /// The cursor's name.
        cursor: String,
        /// Which rows.
        movement: Movement,
        /// Whether they are only counted.
        skips: bool,
        /// For how long the cursor of a subscription waits for a first row.
        timeout: Duration,
    },
    /// Closes the cursor of this name, or all.
    Close(Option<String>),
    /// Keeps a statement under a name.
    Prepare {
        /// The name.
        name: String,
        /// The types of its first parameters.
        types: Vec<Option<DataType>>,
        /// The statement, which is still to be bound.
        statement: Statement,
    },
    /// Runs the prepared statement of this name, with what [`bind_arguments`] gives.
    Execute(String),
    /// Forgets the prepared statement of this name, or all.
    Deallocate(Option<String>),
    /// Makes the session as it was when it began.
    DiscardAll,
    /// Drops its temporary objects.
    DiscardTemporary,
    /// What the statement asks for is already so.
    Idle {
        /// The command tag.
        tag: &'static str,
        /// Where PostgreSQL allows it.
        placement: Placement,
    },
}

/// The rows that a FETCH asks for.
#[derive(Clone, Copy, Debug)]
pub enum Movement {
    /// This many of the next rows.
    Forward(u64),
    /// The row this far ahead.
    Relative(u64),
    /// The row of this number, counted from 1.
    Absolute(u64),
    /// Any that can be reached only by going back.
    Backward,
}

/// Where a statement may stand in relation to a transaction block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Inside or outside.
    Anywhere,
    /// Only inside.
    Inside,
    /// Only outside.
    Outside,
}

/// The plan of one row, which holds the arguments of an EXECUTE as parameters of these types.
pub fn bind_arguments(execute: &Statement, context: &Context, types: &[DataType]) -> Result<Plan> {
    let Syntax::Session(SessionSyntax::Execute { name, arguments }) = &execute.0.syntax else {
        return Err(error!(InternalError, "only EXECUTE has arguments"));
    };
    // As in PostgreSQL, a statement that has no parameters ignores them.
    let (given, wanted) = (arguments.len(), types.len());
    if given != wanted && wanted > 0 {
        return Err(error!(
            SyntaxError,
            "wrong number of parameters for prepared statement \"{name}\""
        )
        .with_detail(format!("Expected {wanted} parameters but got {given}.")));
    }
    let (mut binder, scope) = (Binder::new(*context, &execute.0.tokens, vec![]), Scope::default());
    let (site, mut row) = (Site::new(&scope, "EXECUTE parameters"), Vec::new());
    for (written, wanted) in arguments.iter().zip(types) {
        let operand = binder.operand(written, &site)?;
        if let Some(found) = binder.type_of(&operand)
            && found != *wanted
            && !can_cast(&found, wanted, Coercion::Assignment)
        {
            let number = row.len() + 1;
            return Err(error!(
                DatatypeMismatch,
                "parameter ${number} of type {found} cannot be coerced to the expected type {wanted}"
            )
            .with_hint("You will need to rewrite or cast the expression.")
            .at(binder.locate.start(written)));
        }
        row.push(binder.coerce(operand, wanted, Coercion::Assignment)?);
    }
    match binder.parameters.len() {
        0 => binder.values_plan(vec![row], types.to_vec()).map(optimize),
        number => Err(error!(UndefinedParameter, "there is no parameter ${number}")),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn session(&mut self, syntax: &'a SessionSyntax) -> Result<Command> {
        Ok(Command::Session(match syntax {
            SessionSyntax::Plain(command) => command.clone(),
            SessionSyntax::Declare { name, is_held, is_binary, query } => SessionCommand::Declare {
                name: name.clone(),
                is_held: *is_held,
                is_binary: *is_binary,
                query: Box::new(self.statement(query)?),
            },
            SessionSyntax::Follow { name, is_binary, subscription, start } => {
                let (subscription, start) = self.followed(subscription, start)?;
                SessionCommand::Follow {
                    name: name.clone(),
                    is_binary: *is_binary,
                    subscription,
                    start,
                }
            }
            SessionSyntax::Prepare { name, types, statement } => {
                let types = types.iter().map(|written| Ok(Some(data_type::resolve(written)?.0)));
                let types = types.collect::<Result<_>>()?;
                SessionCommand::Prepare { name: name.clone(), types, statement: statement.clone() }
            }
            SessionSyntax::Execute { name, .. } => SessionCommand::Execute(name.clone()),
            SessionSyntax::Idle { tag, placement, relations } => {
                relations.iter().try_for_each(|path| self.object(path).map(drop))?;
                SessionCommand::Idle { tag, placement: *placement }
            }
            SessionSyntax::Refresh(path) => {
                let view = self.object(path)?;
                if view.kind() != Kind::MaterializedView {
                    let name = &view.name;
                    return Err(error!(
                        FeatureNotSupported,
                        "\"{name}\" is not a materialized view"
                    ));
                }
                // One that has failed, or is still being filled, is not up to date.
                view.check_readable()?;
                let (tag, placement) = ("REFRESH MATERIALIZED VIEW", Placement::Anywhere);
                SessionCommand::Idle { tag, placement }
            }
        }))
    }
}
