//! A dbt-postgres project with a seed, tests and each kind of model.

use std::path::Path;
use std::process::Command;

use freshet_tests::{Scratch, require};

use super::examples::blocks;
use super::{Target, programs};

fn build(dbt: &Path, target: &Target, profiles: &Path, scratch: &Scratch) {
    let mut command = Command::new(dbt);
    command.arg("build").arg("--profiles-dir").arg(profiles).current_dir(programs().join("dbt"));
    target.run(command.env("DBT_TARGET_PATH", scratch.path()).env("DBT_LOG_PATH", scratch.path()));
}

fn contents(target: &Target) -> Vec<String> {
    let queries = [
        "SELECT * FROM shop.customers ORDER BY 1",
        "SELECT * FROM shop.regulars ORDER BY 1",
        "SELECT * FROM shop.totals ORDER BY 1",
        "SELECT * FROM shop.history ORDER BY 1",
        "SELECT relname, relkind, obj_description(oid, 'pg_class') FROM pg_class
         WHERE relnamespace = 'shop'::regnamespace ORDER BY 1",
    ];
    queries.iter().flat_map(|query| target.sql.lines(query)).collect()
}

#[test]
fn a_project_builds_twice_and_keeps_its_materialized_view() {
    let Some(dbt) = require("python_clients").map(|folder| folder.join("bin/dbt")) else { return };
    let Some(postgres) = Target::postgres() else { return };
    build(&dbt, &postgres, &programs().join("dbt"), &Scratch::new("dbt"));
    let expected = contents(&postgres);

    let (freshet, scratch) = (Target::freshet(), Scratch::new("dbt"));
    scratch.write("profiles.yml", blocks("yaml", freshet.port).remove(0));
    let [first, second] = [(); 2].map(|()| {
        build(&dbt, &freshet, scratch.path(), &scratch);
        assert_eq!(contents(&freshet), expected);
        freshet.sql.value("SELECT 'shop.totals'::regclass::oid")
    });
    assert_eq!(first, second, "the materialized view was built again");
}
