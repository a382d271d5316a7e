//! Keeps what depends on the catalog or the session out of all that is stored or maintained.
//!
//! A `reg*` value holds a name that may change. Only those of types never do.

use freshet_catalog::describe::Describer;
use freshet_catalog::{Body, Object};
use freshet_expr::Expr;
use freshet_types::{DataType, Error, Reg, Result};

use crate::Command;
use crate::bind::Binder;

fn renamable(data_type: &DataType) -> Option<&DataType> {
    data_type.find(&|part| matches!(part, DataType::Reg(reg) if *reg != Reg::Type))
}

/// Refuses a command that would store a `reg*` value.
pub(in crate::bind) fn check_storable(command: &Command) -> Result<()> {
    let objects: &[Object] = match command {
        Command::Create { objects, .. } => objects,
        Command::Alter { alteration, .. } => &alteration.objects,
        _ => return Ok(()),
    };
    for object in objects.iter().filter(|object| !matches!(object.body, Body::PlainView(_))) {
        // COPY and connectors would store a type's name without looking it up.
        let is_loaded = matches!(object.body, Body::Table(_) | Body::Source(_));
        let is_refused = |part: &DataType| match part {
            DataType::Reg(Reg::Type) => is_loaded,
            _ => matches!(part, DataType::Reg(_) | DataType::Void | DataType::NodeTree),
        };
        if let Some(found) =
            object.relation.columns.iter().find_map(|c| c.data_type.find(&is_refused))
        {
            let feature = format!("type {found} in {}", object.kind().indefinite());
            return Err(Error::unsupported(feature).with_hint("Use oid or text."));
        }
    }
    Ok(())
}

impl Binder<'_> {
    /// The constant that a name stands for.
    pub(in crate::bind) fn named_constant(&self, reg: Reg, input: &str) -> Result<Expr> {
        let describer = Describer::new(self.search_path());
        let oid = describer.find(reg, input)?;
        Ok(super::reg_constant(reg, oid, &describer.name(reg, oid)))
    }

    /// Refuses an expression that needs an environment where it will have none.
    pub(in crate::bind) fn check_environment(&self, expr: &Expr) -> Result<()> {
        if self.streaming.is_none() && !self.defining.is_stored {
            return Ok(());
        }
        let mut feature = None;
        expr.visit(&mut |node| {
            feature = feature.take().or_else(|| match node {
                Expr::Call { function, .. } if node.needs_environment() => {
                    Some(function.name().to_owned())
                }
                _ if node.needs_environment() => Some(format!("a cast to {}", node.data_type())),
                Expr::Constant { data_type, .. } => Some(format!("type {}", renamable(data_type)?)),
                _ => None,
            });
        });
        let Some(feature) = feature else { return Ok(()) };
        self.refuse_if_streaming(&feature)
            .and(Err(Error::unsupported(format!("{feature} in the definition of a column"))))
            .map_err(|error| {
                error.with_hint(
                    "It depends on the catalog or the session. Use it in a SELECT or a plain view.",
                )
            })
    }
}
