//! Which parameters or columns travel as text and which as binary.

use freshet_database::Portal;
use freshet_types::{Result, error};
use pgwire::messages::data::{FORMAT_CODE_BINARY, FORMAT_CODE_TEXT};

/// Valid format codes: none for all text, one for all alike, or one each.
#[derive(Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    /// Checks the codes that a Bind gives for `count` parameters or columns, which `what` names.
    pub fn new(codes: Vec<i16>, count: usize, what: &str) -> Result<Formats> {
        let given = codes.len();
        if given > 1 && given != count {
            return Err(error!(
                ProtocolViolation,
                "bind message has {given} formats for {count} {what}"
            ));
        }
        match codes.iter().find(|&&code| code != FORMAT_CODE_TEXT && code != FORMAT_CODE_BINARY) {
            Some(code) => Err(error!(InvalidParameterValue, "unsupported format code: {code}")),
            None => Ok(Formats(codes)),
        }
    }

    pub fn all(is_binary: bool) -> Formats {
        Formats(if is_binary { vec![FORMAT_CODE_BINARY] } else { Vec::new() })
    }

    pub fn of(portal: &Portal) -> Formats {
        Formats(portal.formats().to_vec())
    }

    pub fn into_codes(self) -> Vec<i16> {
        self.0
    }

    #[inline]
    pub fn code(&self, index: usize) -> i16 {
        self.0.get(index).or(self.0.first()).copied().unwrap_or(FORMAT_CODE_TEXT)
    }

    #[inline]
    pub fn is_binary(&self, index: usize) -> bool {
        self.code(index) == FORMAT_CODE_BINARY
    }
}
