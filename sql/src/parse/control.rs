//! The grammar of the statements that control connectors and jobs.

use freshet_types::Result;

use super::cursor::Cursor;

pub(crate) enum ControlSyntax {
    Wait,
    Flush { all: bool },
}

impl Cursor<'_> {
    pub(super) fn control_statement(&mut self) -> Result<Option<ControlSyntax>> {
        Ok(if self.eat("wait") {
            Some(ControlSyntax::Wait)
        } else if self.eat("flush") {
            Some(ControlSyntax::Flush { all: self.eat("all") })
        } else {
            None
        })
    }
}
