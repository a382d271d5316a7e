//! PostgreSQL's catalogs, as rows made from a [`crate::Catalog`].

pub mod oids;
pub mod routines;
pub mod types;
