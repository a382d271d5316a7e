//! The kinds of object, and the words for them.

/// The kinds of object that a statement can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the variants are SQL's words")]
pub enum Kind {
    Source,
    Table,
    View,
    MaterializedView,
    Index,
    Sink,
    Subscription,
    Function,
    Schema,
    Secret,
    Connection,
    Role,
    Database,
}

impl Kind {
    /// Every kind that is in a database.
    pub const ALL: [Kind; 11] = {
        use Kind::*;
        [
            Source,
            Table,
            View,
            MaterializedView,
            Index,
            Sink,
            Subscription,
            Function,
            Schema,
            Secret,
            Connection,
        ]
    };

    /// The kind as messages name it.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Source => "source",
            Kind::Table => "table",
            Kind::View => "view",
            Kind::MaterializedView => "materialized view",
            Kind::Index => "index",
            Kind::Sink => "sink",
            Kind::Subscription => "subscription",
            Kind::Function => "function",
            Kind::Schema => "schema",
            Kind::Secret => "secret",
            Kind::Connection => "connection",
            Kind::Role => "role",
            Kind::Database => "database",
        }
    }

    /// The name with its article, as in `an index`.
    pub fn indefinite(self) -> String {
        format!("{} {}", if self == Kind::Index { "an" } else { "a" }, self.name())
    }

    /// The first words of a statement, as in `DROP VIEW`.
    pub fn tag(self, verb: &str) -> String {
        format!("{verb} {}", self.name().to_uppercase())
    }
}
