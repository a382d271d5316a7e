//! PostgreSQL's catalogs, as rows.
