//! The named classes of characters. They follow Unicode, except that digits are ASCII's.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, HirKind};

const DEFINITIONS: [(&str, &str); 14] = [
    ("alnum", r"[\p{Alphabetic}\p{Nd}]"),
    ("alpha", r"[\p{Alphabetic}\p{Nd}--0-9]"),
    ("ascii", r"[\x00-\x7f]"),
    ("blank", r"[ \t]"),
    ("cntrl", r"[\p{Cc}]"),
    ("digit", r"[0-9]"),
    ("graph", r"[^\s\p{Cc}\p{Cn}]"),
    ("lower", r"[\p{Lowercase}]"),
    ("print", r"[^\p{Cc}\p{Cn}]"),
    ("punct", r"[\p{P}\p{S}--\p{Alphabetic}]"),
    // The spaces that forbid a line break do not count, as in the C library.
    ("space", r"[\s--\u0085\u00a0\u2007\u202f]"),
    ("upper", r"[\p{Uppercase}]"),
    ("word", r"[\p{Alphabetic}\p{Nd}_]"),
    ("xdigit", r"[0-9A-Fa-f]"),
];

/// The class that `[:name:]` stands for.
pub(super) fn named(name: &str) -> Option<&'static ClassUnicode> {
    static CLASSES: LazyLock<[ClassUnicode; DEFINITIONS.len()]> = LazyLock::new(|| {
        DEFINITIONS.map(|(_, definition)| {
            match regex_syntax::parse(definition).map(|tree| tree.into_kind()) {
                Ok(HirKind::Class(Class::Unicode(class))) => class,
                _ => unreachable!("each definition is a class of several characters"),
            }
        })
    });
    DEFINITIONS.iter().position(|&(known, _)| known == name).map(|at| &CLASSES[at])
}
