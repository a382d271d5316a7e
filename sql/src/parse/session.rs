//! The grammar of transactions, cursors and settings.

use freshet_types::Result;

use super::cursor::Cursor;

pub(crate) enum SessionSyntax {
    ShowVariable(Option<String>),
    Set { name: String, value: Option<String> },
    Reset(Option<String>),
}

impl Cursor<'_> {
    pub(super) fn session_statement(&mut self) -> Result<Option<SessionSyntax>> {
        if self.eat("set") {
            self.set().map(Some)
        } else if self.eat("reset") {
            self.reset().map(Some)
        } else {
            Ok(None)
        }
    }
}
