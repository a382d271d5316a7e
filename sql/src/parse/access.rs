//! The grammar of roles, databases and privileges.

use freshet_types::Result;

use super::cursor::Cursor;

pub(crate) enum AccessSyntax {}

impl Cursor<'_> {
    pub(super) fn access_statement(&mut self) -> Result<Option<AccessSyntax>> {
        Ok(None)
    }
}
