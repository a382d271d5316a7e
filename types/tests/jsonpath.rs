//! A stored path must read back as the tree it was printed from, and no text may exhaust the stack.

use freshet_types::SqlState;
use freshet_types::jsonpath::{MAX_HEIGHT, Path, normalize};
use rand::prelude::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "$", "$", "@", "$x", "1", "-1.5", "\"é\\n\"", "null", "last", "(", ")", "(", ")", "[", "]",
    " + ", " * ", "-", " == ", " && ", " || ", "!", ".a", ".*", "[*]", ".**{1 to last}", ".abs()",
    " ? (@ > 1)", " to ", ",", "exists($)", "(1 < 2)", "(1 + $)", " is unknown", "strict ",
    " like_regex \"a\" flag \"si\"", " starts with $x", ".decimal(3,-1)", "\\u", "\"", "/*", "0x",
];

fn assert_reads_back(path: &Path) {
    assert_eq!(&Path::parse(&path.to_string()).unwrap(), path);
}

#[test]
fn any_text_is_refused_or_reads_back() {
    let mut random = StdRng::seed_from_u64(1);
    let texts = (0..50_000).map(|_| {
        let length = random.random_range(1..7);
        (0..length).map(|_| *FRAGMENTS.choose(&mut random).unwrap()).collect::<String>()
    });
    let paths = texts.filter_map(|text| Path::parse(&text).ok());
    assert!(paths.inspect(assert_reads_back).count() > 1000);
}

#[test]
fn nesting_is_bounded_and_the_deepest_path_reads_back() {
    for (before, core, after) in [
        ("(", "$", ")"),
        ("-", "$", ""),
        ("", "$", " + 1"),
        ("(", "$", " + 1).abs()"),
        ("$[", "0", "]"),
        ("$ ? (exists(", "@", "))"),
        ("!(", "1 < 2", ")"),
        ("", "1 < 2", " || 1 < 2"),
    ] {
        let nested = |depth| format!("{}{core}{}", before.repeat(depth), after.repeat(depth));
        let deepest = (1..).take_while(|&depth| normalize(&nested(depth)).is_ok()).last().unwrap();
        assert!(deepest >= MAX_HEIGHT / 2 - 1, "{} stops at {deepest}", nested(1));
        assert_reads_back(&Path::parse(&nested(deepest)).unwrap());
        assert_eq!(normalize(&nested(50_000)).unwrap_err().state, SqlState::StatementTooComplex);
    }
}
