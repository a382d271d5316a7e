//! The end of `docs/functions.md` is made from the server's own table. `make docs` writes it.

use std::fs;

use crate::support::{repository, start};

const MARK: &str = "<!-- `make docs` writes what follows. -->\n";

/// The subjects in the manual's order, each with its heading.
const CHAPTERS: [(&str, &str); 11] = [
    ("comparisons", "Comparisons"),
    ("mathematics", "Mathematics"),
    ("strings", "Strings and bytes"),
    ("dates", "Dates, times and templates"),
    ("json", "JSON"),
    ("arrays", "Arrays"),
    ("series", "Series"),
    ("aggregates", "Aggregates"),
    ("windows", "Window functions"),
    ("catalogs", "The catalog and the session"),
    ("system", "Other system functions"),
];

/// A table's rows for each subject. Three or more overloads that differ only in one type are written
/// once, with T for it. Names with the same overloads share a row.
const FUNCTIONS: &str = r"
WITH overloads AS (
    SELECT DISTINCT subject, kind, name, substring(parameters FROM '^(?:text, )?(\w+)') AS varying_type,
           format('(%s) → %s', parameters,
                  CASE WHEN kind <> 'set function' THEN result
                       WHEN result LIKE '% %' THEN 'rows of (' || result || ')'
                       ELSE 'rows of ' || result END) AS overload
    FROM freshet.functions WHERE subject <> 'casts'
), shaped AS (
    SELECT *, CASE WHEN kind = 'operator' AND overload = '(bool, bool) → bool' THEN '(T, T) → bool'
                   WHEN varying_type IS NULL THEN overload
                   ELSE regexp_replace(overload, '\m' || varying_type || '\M', 'T', 'g') END AS shape
    FROM overloads
), entries AS (
    SELECT subject, kind, name,
           unnest(CASE WHEN count(*) < 3 THEN array_agg(overload)
                       ELSE ARRAY[shape || ' for T in ' || string_agg(varying_type, ', ' ORDER BY varying_type)]
                  END) AS entry
    FROM shaped GROUP BY subject, kind, name, shape
), names AS (
    SELECT subject, kind, name, string_agg(entry, '<br>' ORDER BY entry) AS entries
    FROM entries GROUP BY subject, kind, name
), lines AS (
    SELECT subject, kind, min(name) AS name,
           format('| `%s` | %s |', string_agg(replace(name, '|', '\|'), '`, `' ORDER BY name), entries) AS line
    FROM names GROUP BY subject, kind, entries
)
SELECT subject, string_agg(line, E'\n' ORDER BY kind <> 'operator', name) FROM lines GROUP BY subject";

const CASTS: &str = "
SELECT format('| %s | %s | %s | %s |', parameters,
              string_agg(name, ', ' ORDER BY name) FILTER (WHERE kind = 'implicit cast'),
              string_agg(name, ', ' ORDER BY name) FILTER (WHERE kind = 'assignment cast'),
              string_agg(name, ', ' ORDER BY name) FILTER (WHERE kind = 'explicit cast'))
FROM freshet.functions WHERE subject = 'casts' GROUP BY parameters ORDER BY parameters";

#[test]
fn the_manual_lists_exactly_the_functions_there_are() {
    let (_server, sql) = start();
    let path = repository().join("docs/functions.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut expected = page.split_once(MARK).unwrap().0.to_owned() + MARK;
    let tables = sql.rows(FUNCTIONS);
    assert_eq!(tables.len(), CHAPTERS.len(), "every subject needs a chapter");
    for (subject, heading) in CHAPTERS {
        let table = tables.iter().find(|row| row[0].as_deref() == Some(subject)).unwrap();
        let lines = table[1].as_deref().unwrap();
        expected += &format!("\n### {heading}\n\n| Names | Overloads |\n|---|---|\n{lines}\n");
    }
    expected += "\n### Casts\n\n| From | Implicitly to | On assignment to | Explicitly to |\n";
    expected += &format!("|---|---|---|---|\n{}\n", sql.lines(CASTS).join("\n"));
    if std::env::var_os("WRITE_DOCS").is_some() {
        return fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/functions.md is out of date: run `make docs`");
}
