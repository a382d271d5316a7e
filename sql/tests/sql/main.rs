//! Tests of parsing and binding, through the crate's public interface.

mod limits;
mod plans;
mod postgres;
mod statements;

use freshet_catalog::{Catalog, FIRST_USER_ID, Object, ObjectId, UNASSIGNED};
use freshet_sql::{Bound, Command, Context, bind, parse};
use freshet_types::{Error, Result, text};

/// A catalog that CREATE statements add to.
#[derive(Default)]
struct Session {
    catalog: Catalog,
}

impl Session {
    fn with(script: &str) -> Session {
        let mut session = Session::default();
        session.run(script).unwrap();
        session
    }

    /// Binds each statement, and returns the last.
    fn run(&mut self, sql: &str) -> Result<Bound> {
        let style = text::Style::default();
        let mut last = None;
        for statement in parse(sql)? {
            let catalog = &self.catalog;
            let context = Context {
                catalog,
                search_path: &["public".to_owned()],
                temporary_schema: "pg_temp_1",
                style: &style,
                now: 0,
                statement_time: 0,
                ignored_indexes: &[],
                role: freshet_catalog::ROOT,
                user: "root",
                version: "17",
            };
            let bound = bind(&statement, &context, &[])?;
            if let Command::Create { objects, .. } = &bound.command {
                objects.iter().cloned().for_each(|object| self.add(object));
            }
            last = Some(bound);
        }
        Ok(last.expect("the text holds a statement"))
    }

    fn add(&mut self, mut object: Object) {
        object.id = ObjectId(FIRST_USER_ID.0 + self.catalog.user_objects().count() as u32);
        if object.inputs().contains(&UNASSIGNED) {
            object.attach_to(ObjectId(object.id.0 - 1));
        }
        self.catalog.put(object);
    }

    #[track_caller]
    fn error(&mut self, sql: &str) -> Error {
        match self.run(sql) {
            Ok(_) => panic!("accepted: {sql:.200}"),
            Err(error) => error,
        }
    }

    #[track_caller]
    fn create(&mut self, sql: &str) -> Vec<Object> {
        let Command::Create { objects, .. } = self.run(sql).unwrap().command else {
            panic!("{sql}")
        };
        objects
    }
}
