//! Shared libraries to preload into a program under test.

use std::path::PathBuf;
use std::process::Command;

use crate::process::{Scratch, run};

/// A library built from C, which is deleted when this is dropped.
pub struct Library(Scratch);

impl Library {
    /// Builds one from the text of its source file.
    pub fn compile(source: &str) -> Library {
        let library = Library(Scratch::new("library"));
        let source = library.0.write("library.c", source);
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-o"]).arg(library.path()).arg(source);
        run(compile.args(["-ldl", "-lpthread"]));
        library
    }

    /// The value for `LD_PRELOAD`.
    pub fn path(&self) -> PathBuf {
        self.0.join("library.so")
    }
}
