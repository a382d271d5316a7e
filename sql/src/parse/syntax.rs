//! Statements as parsed. Queries and DML are sqlparser's trees; the rest is our own grammar.

use freshet_types::ConnectorSpec;
use sqlparser::ast;

/// A name, folded to lower case unless it was quoted.
#[derive(Clone)]
pub(crate) struct Name {
    pub text: String,
    pub position: usize,
}

impl From<&ast::Ident> for Name {
    fn from(ident: &ast::Ident) -> Name {
        let text = match ident.quote_style {
            Some(_) => ident.value.clone(),
            None => ident.value.to_ascii_lowercase(),
        };
        Name { text, position: super::position(ident.span) }
    }
}

/// A name with its qualifiers before it. Never empty.
pub(crate) type Path = Vec<Name>;

pub(crate) enum Syntax {
    Query(Box<ast::Query>),
    Insert(Box<ast::Insert>),
    Update(Box<ast::Update>),
    Delete(Box<ast::Delete>),
    Create(Box<Create>),
    Drop { kind: Kind, name: Path, if_exists: bool, cascade: bool },
    Explain(Box<Syntax>),
    Show(Show),
    ShowVariable(Option<String>),
    Set { name: String, value: Option<String> },
    Reset(Option<String>),
    Flush { all: bool },
}

/// The kinds of object that a statement can name. There are no plain views yet, but clients list
/// them and drop them if they exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Source,
    Table,
    View,
    MaterializedView,
    Sink,
}

impl Kind {
    /// The kind as messages name it, then the tags of its CREATE and its DROP.
    fn words(self) -> [&'static str; 3] {
        match self {
            Kind::Source => ["source", "CREATE SOURCE", "DROP SOURCE"],
            Kind::Table => ["table", "CREATE TABLE", "DROP TABLE"],
            Kind::View => ["view", "CREATE VIEW", "DROP VIEW"],
            Kind::MaterializedView => {
                ["materialized view", "CREATE MATERIALIZED VIEW", "DROP MATERIALIZED VIEW"]
            }
            Kind::Sink => ["sink", "CREATE SINK", "DROP SINK"],
        }
    }

    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    pub fn create_tag(self) -> &'static str {
        self.words()[1]
    }

    pub fn drop_tag(self) -> &'static str {
        self.words()[2]
    }
}

pub(crate) struct Create {
    pub kind: Kind,
    pub name: Path,
    pub if_not_exists: bool,
    /// The statement on one line, without credentials.
    pub definition: String,
    pub body: CreateBody,
}

pub(crate) enum CreateBody {
    Source { elements: Elements, connector: ConnectorSpec },
    Table { elements: Elements, append_only: bool, connector: Option<ConnectorSpec> },
    View { columns: Vec<Name>, query: Box<ast::Query> },
    Sink { input: SinkInput, connector: ConnectorSpec },
}

pub(crate) enum SinkInput {
    Relation(Path),
    Query(Box<ast::Query>),
}

/// What stands in the parentheses of a table or source.
#[derive(Default)]
pub(crate) struct Elements {
    pub columns: Vec<ColumnDefinition>,
    /// Each PRIMARY KEY clause, with its position.
    pub primary_keys: Vec<(Vec<Name>, usize)>,
}

pub(crate) struct ColumnDefinition {
    pub name: Name,
    pub data_type: ast::DataType,
    pub type_position: usize,
    /// The position of NOT NULL, if it is there.
    pub not_null: Option<usize>,
}

pub(crate) enum Show {
    Objects { kind: Kind, schema: Option<Name>, like: Option<String> },
    Databases { like: Option<String> },
    Schemas { like: Option<String> },
    Columns { relation: Path, like: Option<String> },
    Describe(Path),
    Create(Kind, Path),
}
