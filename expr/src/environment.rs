//! How an expression reaches the catalog and the session.
//!
//! A plan is made without them, and is given an [`Environment`] each time that it starts. Until
//! then whatever needs one fails, and so is not folded. Nothing stored or maintained has one.

use std::fmt;
use std::sync::Arc;

use freshet_types::{Arena, DataType, Datum, Reg, Result};

use crate::{Expr, cast};

/// The catalog and the session of one running statement.
pub trait Environment: Send + Sync {
    /// The OID that the input of a `reg*` type stands for.
    fn find(&self, reg: Reg, input: &str) -> Result<u32>;

    /// How a `reg*` type prints an OID.
    fn name(&self, reg: Reg, oid: u32) -> String;

    /// The result of a function. The arguments are those of one of its overloads.
    fn answer<'a>(
        &self,
        inquiry: Inquiry,
        arguments: &[Datum<'a>],
        arena: &'a Arena,
    ) -> Result<Datum<'a>>;
}

/// The functions that an [`Environment`] evaluates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`scalar::system::inquiries` gives the name and overloads of each")]
pub enum Inquiry {
    FormatType,
    UserName,
    IsVisible(Reg),
    IsPublishable,
    ToReg(Reg),
    IndexDefinition,
    ConstraintDefinition,
    ViewDefinition,
    RuleDefinition,
    SerialSequence,
    FunctionDefinition,
    FunctionArguments,
    FunctionResult,
    ObjectComment,
    SharedObjectComment,
    ColumnComment,
    HasPrivilege(Guarded),
    HasRole,
    DefaultPrivileges,
    ExplodePrivileges,
    Size(Extent),
    BackendId,
    TemporarySchema,
    IsOtherTemporary,
    StartTime,
    Sleep,
    CurrentSetting,
    SetSetting,
    Lock { is_shared: bool, waits: bool, ends_with_transaction: bool },
    Unlock { is_shared: bool },
    UnlockAll,
}

/// What a privilege is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are SQL's words")]
pub enum Guarded {
    Table,
    Column,
    AnyColumn,
    Schema,
    Database,
    Function,
    Type,
}

/// What a size takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// A relation alone.
    Relation,
    /// The indexes on a relation.
    Indexes,
    /// Both.
    Total,
    /// All the relations of a database.
    Database,
}

/// The environment of a call or a cast, if it has been given one. It is no part of the meaning of
/// an expression, so all are equal.
#[derive(Clone, Default)]
pub struct Surroundings(pub(crate) Option<Arc<dyn Environment>>);

impl PartialEq for Surroundings {
    fn eq(&self, _: &Surroundings) -> bool {
        true
    }
}

impl fmt::Debug for Surroundings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Bound" } else { "Unbound" })
    }
}

impl Expr {
    /// Whether this node itself, whatever is below it, needs an [`Environment`].
    pub fn needs_environment(&self) -> bool {
        match self {
            Expr::Call { function, .. } => function.0.needs_environment,
            Expr::Cast { input, data_type, .. } => {
                data_type.has_reg() && !cast::is_relabeling(input.data_type(), data_type)
            }
            _ => false,
        }
    }

    /// Gives an environment to the nodes that need one. A constant name is looked up at once.
    pub fn bind_environment(&mut self, environment: &Arc<dyn Environment>) {
        self.rewrite(&mut |node| {
            if !node.needs_environment() {
                return;
            }
            if let Expr::Call { surroundings, .. } | Expr::Cast { surroundings, .. } = node {
                surroundings.0 = Some(Arc::clone(environment));
            }
            if matches!(node, Expr::Cast { .. }) {
                node.fold_constants();
            }
        });
    }

    /// This value with the `reg*` values in it looked up, which a client sent as names or numbers.
    pub fn looked_up(self) -> Expr {
        let data_type = self.data_type().clone();
        if !matches!(data_type.innermost(), DataType::Reg(_)) {
            return self;
        }
        let cast = |input, data_type| Expr::Cast {
            input: Box::new(input),
            data_type,
            zone: None,
            date_order: None,
            surroundings: Surroundings::default(),
        };
        cast(cast(self, DataType::Text.nested(data_type.dimensions())), data_type)
    }
}
