//! The end of `docs/functions.md` is made from the server's own table. `make docs` writes it.

use std::fs;

use crate::support::{repository, start};

const MARK: &str = "<!-- `make docs` writes what follows. -->\n";

/// One line for each name, with all its overloads.
const FUNCTIONS: &str = "
SELECT subject, string_agg(line, E'\n' ORDER BY name)
FROM (SELECT subject, name,
             format('| `%s` | %s |', name, string_agg(overload, ', ' ORDER BY overload)) AS line
      FROM (SELECT DISTINCT subject, replace(name, '|', '\\|') AS name,
                   format('(%s) → %s%s', parameters, CASE kind WHEN 'set function' THEN 'rows of ' END,
                          result) AS overload
            FROM freshet.functions WHERE kind NOT LIKE '%cast') overloads
      GROUP BY subject, name) lines
GROUP BY subject ORDER BY subject";

#[test]
fn the_manual_lists_exactly_the_functions_there_are() {
    let (_server, sql) = start();
    let path = repository().join("docs/functions.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut expected = page.split_once(MARK).unwrap().0.to_owned() + MARK;
    for row in sql.rows(FUNCTIONS) {
        let [subject, lines] = [0, 1].map(|at| row[at].as_deref().unwrap());
        let heading = subject[..1].to_uppercase() + &subject[1..];
        expected += &format!("\n## {heading}\n\n| Name | Overloads |\n|---|---|\n{lines}\n");
    }
    if std::env::var_os("WRITE_DOCS").is_some() {
        return fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/functions.md is out of date: run `make docs`");
}
