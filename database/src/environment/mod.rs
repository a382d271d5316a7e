//! What the functions of the catalog and the session answer, for one running statement.
//!
//! The catalog is that of the statement's snapshot. The settings and the locks are the session's
//! own, so a change to them is seen by the next call.

mod catalog;
mod locks;

use std::time::{Duration, Instant};

use freshet_catalog::SearchPath;
use freshet_catalog::describe::Describer;
use freshet_executor::{Cancel, Snapshot};
use freshet_expr::{Environment, Inquiry};
use freshet_types::{Arena, Datum, Reg, Result, error};

use self::locks::Claim;
pub use self::locks::{LockTable, Locks};
use crate::login::Login;
use crate::perform::Attempt;
use crate::settings::Settings;

/// How often `pg_sleep` looks for a cancel.
const POLL: Duration = Duration::from_millis(20);
const VOID: Datum = Datum::Text(b"");

/// The catalog and the session of a statement.
pub struct Answers {
    describer: Describer,
    snapshot: Snapshot,
    login: Login,
    settings: Settings,
    locks: Locks,
    cancel: Cancel,
    process_id: i32,
    started_at: i64,
}

impl Answers {
    pub fn new(attempt: &Attempt, snapshot: &Snapshot) -> Answers {
        let Attempt { login, settings, locks, cancel, process_id, started_at, .. } = *attempt;
        let catalog = snapshot.catalog().in_database(login.database);
        let user = snapshot.catalog().get(login.user).map_or("", |role| &role.name);
        Answers {
            describer: Describer::new(SearchPath {
                catalog: &catalog,
                written: &settings.values().search_path,
                role: login.user,
                user,
                temporary: &login.temporary_schema(),
            }),
            snapshot: snapshot.clone(),
            login,
            settings: settings.clone(),
            locks: locks.clone(),
            cancel: cancel.clone(),
            process_id,
            started_at,
        }
    }

    fn sleep(&self, seconds: f64) -> Result<()> {
        let length = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        let start = Instant::now();
        while let Some(rest) = length.checked_sub(start.elapsed()) {
            self.cancel.check()?;
            std::thread::sleep(rest.min(POLL));
        }
        Ok(())
    }

    fn set(&self, a: &[Datum]) -> Result<String> {
        let name = as_text(a[0]);
        let name =
            name.ok_or_else(|| error!(NullValueNotAllowed, "SET requires parameter name"))?;
        self.settings.set(name, as_text(a[1]), a[2] == Datum::Bool(true))?;
        self.settings.get(name)
    }

    fn claim(&self, a: &[Datum], is_shared: bool) -> Claim {
        let key = (number(a[0]), a.get(1).copied().map(number));
        Claim { database: self.login.database, key, is_shared }
    }
}

impl Environment for Answers {
    fn find(&self, reg: Reg, input: &str) -> Result<u32> {
        self.describer.find(reg, input)
    }

    fn name(&self, reg: Reg, oid: u32) -> String {
        self.describer.name(reg, oid)
    }

    fn answer<'a>(&self, inquiry: Inquiry, a: &[Datum<'a>], arena: &'a Arena) -> Result<Datum<'a>> {
        let string = |found: Option<String>| kept(found.as_deref(), arena);
        let (describer, is_last_true) = (&self.describer, a.last() == Some(&Datum::Bool(true)));
        Ok(match inquiry {
            Inquiry::FormatType => string(catalog::type_name(a)),
            Inquiry::UserName => string(Some(self.user_name(oid(a[0])))),
            Inquiry::IsVisible(reg) => truth(describer.is_visible(reg, oid(a[0]))),
            Inquiry::IsPublishable => truth(self.is_publishable(oid(a[0]))),
            Inquiry::ToReg(reg) => describer
                .try_find(reg, text(a[0]))?
                .map_or(Datum::Null, |oid| Datum::reg(oid, &describer.name(reg, oid), arena)),
            Inquiry::IndexDefinition => {
                let column = a.get(1).copied().map_or(0, number);
                string(describer.index_definition(oid(a[0]), column, is_last_true))
            }
            Inquiry::ConstraintDefinition => string(describer.constraint_definition(oid(a[0]))),
            Inquiry::ViewDefinition => string(self.view_definition(a[0])?),
            Inquiry::RuleDefinition => {
                string(describer.rule_definition(oid(a[0]), is_last_true, |view| self.query(view)))
            }
            // There are no sequences, so no column has one.
            Inquiry::SerialSequence => {
                describer.check_column(text(a[0]), text(a[1])).and(Ok(Datum::Null))?
            }
            Inquiry::FunctionDefinition => string(describer.function_definition(oid(a[0]))),
            Inquiry::FunctionArguments => string(describer.function_arguments(oid(a[0]))),
            Inquiry::FunctionResult => string(describer.function_result(oid(a[0]))),
            Inquiry::ObjectComment => {
                kept(describer.comment(oid(a[0]), a.get(1).copied().map(text)), arena)
            }
            Inquiry::SharedObjectComment => {
                kept(describer.shared_comment(oid(a[0]), text(a[1])), arena)
            }
            Inquiry::ColumnComment => {
                kept(describer.column_comment(oid(a[0]), number(a[1])), arena)
            }
            Inquiry::HasPrivilege(guarded) => truth(self.has_privilege(guarded, a)?),
            Inquiry::HasRole => Datum::Bool(self.has_role(a)?),
            Inquiry::DefaultPrivileges => self.default_privileges(a, arena)?,
            Inquiry::ExplodePrivileges => self.explode_privileges(a[0], arena)?,
            Inquiry::Size(extent) => self.size(extent, a[0])?.map_or(Datum::Null, Datum::Int),
            Inquiry::BackendId => Datum::Int(self.process_id.into()),
            Inquiry::TemporarySchema => Datum::Int(describer.temporary_schema().into()),
            Inquiry::IsOtherTemporary => {
                Datum::Bool(describer.is_other_temporary_schema(oid(a[0])))
            }
            Inquiry::StartTime => Datum::Timestamptz(self.started_at),
            Inquiry::Sleep => {
                let Datum::Float8(seconds) = a[0] else { return Ok(VOID) };
                self.sleep(seconds).and(Ok(VOID))?
            }
            Inquiry::CurrentSetting => match self.settings.get(text(a[0])) {
                Err(error) if !is_last_true => return Err(error),
                value => string(value.ok()),
            },
            Inquiry::SetSetting => string(Some(self.set(a)?)),
            Inquiry::Lock { is_shared, waits, ends_with_transaction } => {
                let patience =
                    waits.then(|| (&self.cancel, self.settings.values().timeout("lock_timeout")));
                let claim = self.claim(a, is_shared);
                let is_taken = self.locks.take(claim, ends_with_transaction, patience)?;
                if waits { VOID } else { Datum::Bool(is_taken) }
            }
            Inquiry::Unlock { is_shared } => {
                Datum::Bool(self.locks.release(self.claim(a, is_shared)))
            }
            Inquiry::UnlockAll => {
                self.locks.release_all();
                VOID
            }
        })
    }
}

fn kept<'a>(text: Option<&str>, arena: &'a Arena) -> Datum<'a> {
    text.map_or(Datum::Null, |text| Datum::text(arena.alloc_str(text)))
}

fn truth(known: Option<bool>) -> Datum<'static> {
    known.map_or(Datum::Null, Datum::Bool)
}

fn as_text(argument: Datum<'_>) -> Option<&str> {
    if let Datum::Text(bytes) = argument { str::from_utf8(bytes).ok() } else { None }
}

fn text(argument: Datum<'_>) -> &str {
    as_text(argument).expect("resolution gives each argument its declared type")
}

fn number(argument: Datum) -> i64 {
    match argument {
        Datum::Int(number) => number,
        Datum::Reg(named) => named.oid().into(),
        _ => unreachable!("resolution gives each argument its declared type"),
    }
}

fn oid(argument: Datum) -> u32 {
    number(argument) as u32
}
