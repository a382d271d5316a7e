//! The demo's output. A closed pipe is an error and not a panic, so that the demo still cleans up.

use std::io::{self, Write};

use anyhow::{Context, Result};

const LABEL_WIDTH: usize = 9;

pub struct Screen {
    has_colour: bool,
}

impl Screen {
    pub fn new() -> Screen {
        Screen { has_colour: crate::has_colour(&io::stdout()) }
    }

    pub fn heading(&self, text: &str) -> Result<()> {
        print(&format!("\n{}\n\n", self.styled("1;36", text)))
    }

    /// Prints indented text, which may have several lines.
    pub fn line(&self, text: &str) -> Result<()> {
        print(&format!("{}\n", format!("  {}", text.replace('\n', "\n  ")).trim_end()))
    }

    /// Prints a label with its value beside it, or below it if the label is long.
    pub fn field(&self, label: &str, value: &str) -> Result<()> {
        let margin = format!("\n{:LABEL_WIDTH$}", "");
        let gap = match LABEL_WIDTH.saturating_sub(label.len()) {
            0 => margin.clone(),
            spaces => " ".repeat(spaces),
        };
        self.line(&format!("{}{gap}{}", self.styled("1", label), value.replace('\n', &margin)))
    }

    /// Overwrites the terminal's last line.
    pub fn status(&self, text: &str) -> Result<()> {
        print(&format!("\r  {text}\x1b[K"))
    }

    pub fn faint(&self, text: &str) -> String {
        self.styled("2", text)
    }

    fn styled(&self, style: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

/// Breaks the demo's JSON between objects, and changes nothing but white space.
pub fn one_object_a_line(json: &str) -> String {
    json.replace("},[", "},\n[").replace("}, {", "},\n {")
}

fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).context("could not print")
}
