//! What may be temporary. Nothing that lasts may depend on it, since it goes without warning.

use freshet_catalog::{Body, Object, Privilege};
use freshet_types::{Error, Result, error};

use crate::Command;
use crate::bind::Binder;

impl Binder<'_> {
    pub(super) fn check_temporary(&self, command: &Command) -> Result<()> {
        match command {
            Command::Create { objects, .. } => {
                objects.iter().try_for_each(|object| self.check_lifetime(object))
            }
            Command::Alter { alteration, .. } => alteration.objects.iter().try_for_each(|after| {
                let before = self.context.catalog.require(after.id)?;
                if before.is_temporary() != after.is_temporary() {
                    let message = "cannot move objects into or out of temporary schemas";
                    return Err(error!(FeatureNotSupported, "{message}"));
                }
                self.check_lifetime(after)
            }),
            _ => Ok(()),
        }
    }

    fn check_lifetime(&self, object: &Object) -> Result<()> {
        if object.is_temporary() {
            let is_plain =
                matches!(object.body, Body::Table(None) | Body::PlainView(_) | Body::Schema);
            return match is_plain || object.index.is_some() {
                true => Ok(()),
                false => Err(Error::unsupported(format!("making {object} temporary"))
                    .with_hint("Only views and tables without a connector can be temporary.")),
            };
        }
        let needed = object.dependencies().into_iter();
        match needed.filter_map(|id| self.context.catalog.get(id)).find(|o| o.is_temporary()) {
            Some(needed) => {
                Err(error!(FeatureNotSupported, "{object} must not use temporary {needed}")
                    .with_hint("Use CREATE TEMPORARY VIEW, or a table that is not temporary."))
            }
            None => Ok(()),
        }
    }

    /// A user who may create nothing that lasts may not fill the disk in this way either.
    pub(super) fn check_may_create_temporary(&self) -> Result<()> {
        let catalog = self.context.catalog;
        let database = catalog.require(catalog.database())?;
        let schemas =
            catalog.local_objects().filter(|o| o.body == Body::Schema && !o.is_temporary());
        let mut places = [database].into_iter().chain(schemas);
        match places.any(|place| catalog.may(self.context.role, Privilege::Create, place)) {
            true => Ok(()),
            false => Err(error!(
                InsufficientPrivilege,
                "permission denied to create temporary tables in {database}"
            )
            .with_hint("It takes CREATE on the database, or on one of its schemas.")),
        }
    }
}
