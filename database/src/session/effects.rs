//! What a command reads and changes, as far as its transaction cares.

use std::sync::Arc;

use freshet_catalog::{Catalog, ObjectId};
use freshet_plan::Plan;
use freshet_sql::control::ControlCommand;
use freshet_sql::copy::Direction;
use freshet_sql::session::SessionCommand;
use freshet_sql::{Action, Command};

/// The plans that a command runs.
pub fn plans(command: &Command) -> Vec<&Plan> {
    match command {
        Command::Select { plan, .. } | Command::Create { rows: Some(plan), .. } => vec![plan],
        Command::Write(write) => {
            let update = match &write.action {
                Action::InsertOrUpdate(plan) => Some(&**plan),
                _ => None,
            };
            let returning = write.returning.as_ref().map(|(plan, _)| plan);
            [Some(&write.plan), update, returning].into_iter().flatten().collect()
        }
        Command::Copy(copy) => match &copy.direction {
            Direction::Out { plan, .. } => vec![plan],
            Direction::In { .. } | Direction::Changes { .. } => Vec::new(),
        },
        Command::Session(SessionCommand::Declare { query, .. }) => plans(query),
        _ => Vec::new(),
    }
}

/// Whether a command fixes its transaction's snapshot.
pub fn reads_rows(command: &Command) -> bool {
    !watches(command)
        && matches!(
            command,
            Command::Select { .. }
                | Command::Write(_)
                | Command::Truncate(_)
                | Command::Copy(_)
                | Command::Create { rows: Some(_), .. }
                | Command::Session(SessionCommand::Declare { .. })
        )
}

/// Whether a command asks for everything so far to be visible.
pub fn waits(command: &Command) -> bool {
    use ControlCommand::{Backup, Flush, Wait};
    matches!(command, Command::Control(Backup { .. } | Flush { .. } | Wait)) || watches(command)
}

fn watches(command: &Command) -> bool {
    matches!(command, Command::Copy(copy) if matches!(copy.direction, Direction::Changes { .. }))
}

/// The name of a command that changes rows.
pub fn writes(command: &Command) -> Option<&'static str> {
    match command {
        Command::Write(write) => Some(match write.action {
            Action::Update => "UPDATE",
            Action::Delete => "DELETE",
            _ => "INSERT",
        }),
        Command::Truncate(_) => Some("TRUNCATE TABLE"),
        Command::Copy(copy) => copy.write().map(|_| "COPY FROM"),
        _ => None,
    }
}

/// Whether a command changes objects.
pub fn defines(command: &Command) -> bool {
    match command {
        Command::Create { .. } | Command::Alter { .. } | Command::Drop { .. } => true,
        Command::Control(control) => {
            !matches!(control, ControlCommand::Validate(_)) && !control.targets().is_empty()
        }
        _ => false,
    }
}

pub fn definition_tag(command: &Command) -> String {
    match command {
        Command::Create { objects, .. } => objects[objects.len() - 1].kind().tag("CREATE"),
        Command::Alter { tag, .. } | Command::Drop { tag, .. } => tag.clone(),
        _ => "ALTER".to_owned(),
    }
}

/// Such a command in a few words, as in `DROP TABLE orders`.
pub fn definition(command: &Command, catalog: &Catalog) -> Option<String> {
    let named = match command {
        Command::Create { objects, .. } => objects.last(),
        Command::Alter { alteration, .. } => {
            alteration.objects.first().and_then(|object| catalog.get(object.id)).map(Arc::as_ref)
        }
        Command::Drop { ids, .. } => ids.first().and_then(|&id| catalog.get(id)).map(Arc::as_ref),
        Command::Control(control) => {
            control.targets().first().and_then(|&id| catalog.get(id)).map(Arc::as_ref)
        }
        _ => None,
    };
    defines(command).then(|| match named {
        Some(object) => format!("{} {}", definition_tag(command), object.name),
        None => definition_tag(command),
    })
}

/// The objects whose turns a command takes.
pub fn contended(command: &Command) -> Vec<ObjectId> {
    match command {
        Command::Write(write) => vec![write.table.id],
        Command::Truncate(writes) => writes.iter().map(|write| write.table.id).collect(),
        Command::Alter { alteration, .. } => {
            alteration.objects.iter().take(1).map(|object| object.id).collect()
        }
        _ => Vec::new(),
    }
}
