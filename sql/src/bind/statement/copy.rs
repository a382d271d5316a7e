//! COPY.

use freshet_types::Result;

use crate::Command;
use crate::bind::Binder;
use crate::parse::copy::CopySyntax;

/// What a COPY does.
#[derive(Clone, Debug)]
pub enum CopyCommand {}

impl<'a> Binder<'a> {
    pub(super) fn bulk_copy(&mut self, syntax: &'a CopySyntax) -> Result<Command> {
        match *syntax {}
    }
}
