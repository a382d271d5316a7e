//! The grammar of COPY.

use freshet_types::Result;

use super::cursor::Cursor;

pub(crate) enum CopySyntax {}

impl Cursor<'_> {
    pub(super) fn copy_statement(&mut self) -> Result<Option<CopySyntax>> {
        Ok(None)
    }
}
