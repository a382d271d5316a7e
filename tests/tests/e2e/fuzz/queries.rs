//! Random schemas, queries and writes. After every write each query's materialized view, the same
//! SELECT, and PostgreSQL must agree. Now and then the server is killed in between, or its cluster
//! changes size.

use freshet_tests::{Cluster, Postgres, Rows, Server, ServerOptions, Sql};

use super::generator::{Generator, Relation, Type};
use super::{assert_no_mismatch, setting};

const QUERIES: u64 = 200;
const QUERIES_PER_SEED: usize = 20;
const WRITES_PER_SEED: usize = 6;
/// A query with more rows than this only takes longer.
const MAX_ROWS: usize = 2000;

#[test]
fn views_and_queries_agree_with_postgresql() {
    compare(Subject::server(Server::options()), 0, 1);
}

/// One seed, and one that has a restart in it. `make fuzz NODES=3` runs many.
#[test]
fn views_and_queries_on_three_nodes_agree_with_postgresql() {
    compare(Subject::server(Server::options().nodes(3)), (2 << 32) + 3, 16);
}

#[test]
fn views_agree_with_postgresql_as_their_cluster_changes_size() {
    compare(Subject::Resized(Cluster::start(1)), 3 << 32, 8);
}

/// A few entries of all the views fit, so nearly every write reads its state back.
#[test]
fn views_agree_with_postgresql_when_the_cache_is_tiny() {
    let subject = Subject::server(Server::options().flag("--cache-limit", "8KiB"));
    let Some(run) = compare(subject, 1 << 32, 1) else { return };
    let Tally { compared, evictions, read_backs, .. } = run;
    assert!(evictions > compared && read_backs > compared, "the caches were hardly short");
}

/// Uses the seeds from `FUZZ_SEED` on, or else from after `default_seed`. A subject whose
/// queries `cost` several times the usual is given so many times fewer.
fn compare(subject: Subject, default_seed: u64, cost: u64) -> Option<Tally> {
    let postgres = Postgres::shared()?;
    let (ours, theirs) = (subject.client(), postgres.database());
    theirs.execute("SET statement_timeout = '2s'");
    let (round, tally) = Default::default();
    let mut run = Run { subject, ours, theirs, round, tally };
    let (wanted, first_seed) =
        (setting("FUZZ_QUERIES", QUERIES) / cost, setting("FUZZ_SEED", default_seed + 1));
    for seed in first_seed.. {
        run.round(seed);
        if run.tally.compared >= wanted {
            break;
        }
    }
    run.count_evictions();
    let mismatches = std::mem::take(&mut run.tally.mismatches);
    let Tally { compared, with_rows, refused, comparisons, evictions, read_backs, .. } = run.tally;
    println!(
        "{compared} queries ({with_rows} with rows), {comparisons} comparisons, {refused} more \
         queries that PostgreSQL refused, {evictions} evictions, {read_backs} read-backs, \
         {} mismatches",
        mismatches.len()
    );
    assert_no_mismatch(mismatches);
    assert!(refused < compared / 4 && with_rows > compared / 2, "the queries test too little");
    Some(run.tally)
}

#[derive(Default)]
struct Tally {
    compared: u64,
    with_rows: u64,
    refused: u64,
    comparisons: u64,
    evictions: u64,
    read_backs: u64,
    mismatches: Vec<String>,
}

/// The state of one seed.
#[derive(Default)]
struct Round {
    seed: u64,
    /// The statements that lead to the present data.
    history: Vec<String>,
    watched: Vec<Watched>,
}

struct Watched {
    query: String,
    view: Option<String>,
}

/// What is tested, and so what befalls it between writes.
enum Subject {
    Killed(Box<Server>, ServerOptions),
    Resized(Cluster),
}

impl Subject {
    fn server(options: ServerOptions) -> Subject {
        Subject::Killed(Box::new(options.clone().flag("--workers", 3).start()), options)
    }

    fn client(&self) -> Sql {
        match self {
            Subject::Killed(server, _) => server.client(),
            Subject::Resized(cluster) => cluster.client(),
        }
    }

    fn restarts_before(&self, seed: u64, step: usize) -> bool {
        match self {
            Subject::Killed(..) => step == WRITES_PER_SEED / 2 && seed.is_multiple_of(4),
            Subject::Resized(_) => step == 1 || step == 4,
        }
    }

    /// A cluster goes from one node to three, to two, and back to one.
    fn restart(&mut self, seed: u64) {
        match self {
            Subject::Killed(server, options) => {
                server.restart_with(options.clone().flag("--workers", 1 + seed / 4 % 3));
            }
            Subject::Resized(cluster) => cluster.resize([3, 1, 2][cluster.size() - 1]),
        }
    }
}

struct Run {
    subject: Subject,
    ours: Sql,
    theirs: Sql,
    round: Round,
    tally: Tally,
}

impl Run {
    fn round(&mut self, seed: u64) {
        self.round = Round { seed, ..Round::default() };
        let mut generator = Generator::new(seed);
        let mut tables = Vec::new();
        for number in 0..3 {
            let (table, statements) = generator.table(format!("t{number}"));
            statements.into_iter().for_each(|statement| self.write(statement));
            generator.relations.push(table.relation.clone());
            tables.push(table);
        }
        (0..QUERIES_PER_SEED).for_each(|number| self.add_query(&mut generator, number));
        for step in 0..WRITES_PER_SEED {
            if self.subject.restarts_before(seed, step) {
                self.count_evictions();
                self.subject.restart(seed);
                self.ours = self.subject.client();
                self.round.history.push("-- restart".to_owned());
            }
            let table = &tables[generator.below(tables.len())];
            self.write(generator.change(table));
            for watched in std::mem::take(&mut self.round.watched) {
                self.check(watched);
            }
        }
        for sql in [&self.ours, &self.theirs] {
            (0..tables.len())
                .for_each(|at| _ = sql.execute(&format!("DROP TABLE IF EXISTS t{at} CASCADE")));
        }
        // One that reads no table has survived.
        for number in 0..QUERIES_PER_SEED {
            self.ours.execute(&format!("DROP MATERIALIZED VIEW IF EXISTS v{number} CASCADE"));
            self.theirs.execute(&format!("DROP VIEW IF EXISTS v{number} CASCADE"));
        }
    }

    /// Adds those of this run of the server.
    fn count_evictions(&mut self) {
        let count = |column| self.ours.value(&format!("SELECT {column} FROM freshet.memory"));
        let [evictions, read_backs] = ["evictions", "read_backs"].map(count);
        self.tally.evictions += evictions.parse::<u64>().unwrap();
        self.tally.read_backs += read_backs.parse::<u64>().unwrap();
    }

    /// Runs a statement on both, unless PostgreSQL refuses it.
    fn write(&mut self, statement: String) {
        let Ok(expected) = self.theirs.try_execute(&statement.replace(" APPEND ONLY", "")) else {
            return;
        };
        let actual = self.ours.try_execute(&statement).map_err(|error| error.to_string());
        if actual != Ok(expected) {
            self.report(&statement, format!("affected {actual:?} rows, not {expected}"));
            // The data now differ, and so would every answer.
            self.round.watched.clear();
        }
        self.round.history.push(statement);
    }

    fn add_query(&mut self, generator: &mut Generator, number: usize) {
        let Some((query, types, rows)) = self.draw_query(generator) else {
            self.tally.refused += 1;
            return;
        };
        let is_read_later = generator.chance(10);
        self.tally.compared += 1;
        self.tally.with_rows += u64::from(!rows.is_empty());
        let view = (!generator.runs_only_once).then(|| format!("v{number}"));
        if let Some(name) = &view {
            let create = format!("CREATE MATERIALIZED VIEW {name} AS {query}");
            if let Err(error) = self.ours.try_execute(&create) {
                return self.report(&create, error.to_string());
            }
            if is_read_later && rows.len() <= 8 {
                self.theirs.execute(&format!("CREATE VIEW {name} AS {query}"));
                self.round.history.push(create);
                generator.relations.push(Relation { name: name.clone(), types });
            }
        }
        let [actual, expected] = [&self.ours, &self.theirs].map(|sql| column_types(sql, &query));
        if actual != expected {
            return self.report(&query, format!("has the types {actual}, not {expected}"));
        }
        self.check(Watched { query, view });
    }

    /// A query with its types and its rows, unless PostgreSQL refuses it. Most that give no rows
    /// are passed over, as they show little.
    fn draw_query(&self, generator: &mut Generator) -> Option<(String, Vec<Type>, Rows)> {
        loop {
            generator.begin(7);
            let types = [vec![Type::Int], generator.some(0, 3, Generator::any_type)].concat();
            let query = generator.query(&types, &[]);
            let rows = self.expected(&query)?;
            if !rows.is_empty() || generator.chance(20) {
                return Some((query, types, rows));
            }
        }
    }

    fn expected(&self, query: &str) -> Option<Rows> {
        let limited = format!("SELECT * FROM ({query}) q LIMIT {MAX_ROWS}");
        let mut rows = self.theirs.try_rows(&limited).ok().filter(|rows| rows.len() < MAX_ROWS)?;
        rows.sort();
        Some(rows)
    }

    /// Compares the answers, and goes on watching the query if they agree.
    fn check(&mut self, watched: Watched) {
        let Some(expected) = self.expected(&watched.query) else { return };
        let view = watched.view.as_ref().map(|name| ("its view", format!("SELECT * FROM {name}")));
        for (what, query) in [("the SELECT", watched.query.clone())].into_iter().chain(view) {
            self.tally.comparisons += 1;
            let difference = match self.ours.try_rows(&query) {
                Ok(actual) => difference(actual, &expected),
                Err(error) => Some(format!("fails with {error}")),
            };
            if let Some(difference) = difference {
                return self.report(&watched.query, format!("{what} {difference}"));
            }
        }
        self.round.watched.push(watched);
    }

    fn report(&mut self, statement: &str, problem: String) {
        let Round { seed, history, .. } = &self.round;
        // A statement on a table that nothing here mentions cannot matter.
        let context: String = history.iter().filter(|s| s.contains(" VIEW ")).cloned().collect();
        let is_unused = |table: &str| !statement.contains(table) && !context.contains(table);
        let matters = |line: &&String| {
            let target = line.split(' ').find(|word| ["t0", "t1", "t2"].contains(word));
            line.contains(" VIEW ") || !target.is_some_and(is_unused)
        };
        let history: String = history.iter().filter(matters).map(|s| format!("{s};\n")).collect();
        self.tally.mismatches.push(format!("-- seed {seed}\n{history}{statement};\n-- {problem}"));
    }
}

fn column_types(sql: &Sql, query: &str) -> String {
    match sql.block_on(sql.client().prepare(query)) {
        Ok(statement) => {
            format!(
                "{:?}",
                statement.columns().iter().map(|c| c.type_().name()).collect::<Vec<_>>()
            )
        }
        Err(error) => format!("{:?}", error.as_db_error().map(ToString::to_string)),
    }
}

/// The first few rows that `actual` has too many or too few of.
fn difference(mut actual: Rows, expected: &Rows) -> Option<String> {
    actual.sort();
    if actual == *expected {
        return None;
    }
    let mut missing = expected.clone();
    actual.retain(|row| {
        let found = missing.iter().position(|other| other == row);
        found.map(|at| missing.remove(at)).is_none()
    });
    let [extra, missing] = [actual, missing].map(|rows| {
        let values = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        rows.iter().take(4).map(values).collect::<Vec<_>>()
    });
    Some(format!("has the extra rows {extra:?} and lacks {missing:?}"))
}
