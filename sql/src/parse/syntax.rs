//! Statements as parsed. Queries and DML are sqlparser's trees; the rest is our own grammar.

use freshet_catalog::{Included, Kind, OnConflict};
use freshet_types::{ConnectorSpec, Options};
use sqlparser::ast;

use super::access::AccessSyntax;
use super::control::ControlSyntax;
use super::copy::CopySyntax;
use super::session::SessionSyntax;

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
    Write { with: Option<ast::With>, write: Write },
    Truncate(Vec<Path>),
    Create(Box<Create>),
    Alter { target: Target, if_exists: bool, action: Alter },
    Comment { target: Target, column: Option<Name>, text: Option<String> },
    Drop { targets: Vec<Target>, if_exists: bool, cascade: bool },
    Explain(Box<Syntax>),
    Show(Show),
    Session(SessionSyntax),
    Copy(Box<CopySyntax>),
    Control(ControlSyntax),
    Access(AccessSyntax),
}

pub(crate) enum Write {
    Insert(Box<ast::Insert>),
    Update(Box<ast::Update>),
    Delete(Box<ast::Delete>),
}

/// An existing object, as DROP, ALTER and COMMENT name it.
pub(crate) struct Target {
    pub kind: Kind,
    pub path: Path,
    /// Those of a function, if they are listed.
    pub parameters: Option<Vec<Parameter>>,
}

/// A piece of a statement, with its place and its text.
pub(crate) struct Written<T> {
    pub tree: T,
    pub position: usize,
    pub text: String,
}

pub(crate) struct Create {
    pub kind: Kind,
    /// Empty for an index that is to be named after its columns, or a schema after its owner.
    pub name: Path,
    pub or_replace: bool,
    pub is_temporary: bool,
    pub if_not_exists: bool,
    /// The statement on one line, without credentials.
    pub definition: String,
    pub body: CreateBody,
    /// Whether its query ends in EMIT ON WINDOW CLOSE.
    pub closes: bool,
}

pub(crate) enum CreateBody {
    Schema { owner: Option<Name> },
    Source { elements: Elements, connector: ConnectorSpec },
    Table(Table),
    TableAs { columns: Vec<Name>, append_only: bool, query: Box<ast::Query>, with_data: bool },
    View { columns: Vec<Name>, query: Written<Box<ast::Query>> },
    Index(Index),
    Sink { input: SinkInput, connector: ConnectorSpec },
    TableSink(TableSink),
    Subscription { from: Path, retention_seconds: u32 },
    Function(Function),
}

pub(crate) struct Table {
    pub elements: Elements,
    pub append_only: bool,
    pub on_conflict: Option<OnConflict>,
    pub version: Vec<Name>,
    pub connector: Option<ConnectorSpec>,
}

pub(crate) struct TableSink {
    pub input: SinkInput,
    pub table: Path,
    pub columns: Vec<Name>,
    pub options: Options,
}

pub(crate) struct Index {
    pub on: Path,
    pub expressions: Vec<ast::Expr>,
    pub include: Option<Vec<Name>>,
    pub distribution: Vec<ast::Expr>,
}

pub(crate) struct Function {
    pub parameters: Vec<Parameter>,
    pub result: Written<ast::DataType>,
    pub is_strict: bool,
    /// The text of a query.
    pub body: String,
}

pub(crate) struct Parameter {
    pub name: Option<Name>,
    pub data_type: Written<ast::DataType>,
}

pub(crate) enum SinkInput {
    Relation(Path),
    Query(Box<ast::Query>),
}

/// The columns and keys of a table or source.
#[derive(Default)]
pub(crate) struct Elements {
    pub columns: Vec<ColumnDefinition>,
    /// Where the columns of another system's schema go, if they are asked for.
    pub star: Option<Star>,
    /// Each PRIMARY KEY clause.
    pub primary_keys: Vec<PrimaryKey>,
    /// The INCLUDE clauses that follow the parentheses.
    pub includes: Vec<Include>,
    pub watermark: Option<Box<WatermarkClause>>,
}

/// `*` in a column list.
#[derive(Clone, Copy)]
pub(crate) struct Star {
    /// How many columns are written before it.
    pub index: usize,
    pub position: usize,
}

/// `WATERMARK FOR column AS value [WITH TTL]`.
pub(crate) struct WatermarkClause {
    pub column: Name,
    pub value: Written<ast::Expr>,
    pub expires_rows: bool,
}

/// An INCLUDE clause.
pub(crate) struct Include {
    pub part: Included,
    /// That of a header, if it is stated.
    pub data_type: Option<Written<ast::DataType>>,
    pub name: Option<Name>,
    pub position: usize,
}

/// A PRIMARY KEY clause.
pub(crate) struct PrimaryKey {
    pub name: Option<Name>,
    pub columns: Vec<Name>,
    pub position: usize,
}

pub(crate) struct ColumnDefinition {
    pub name: Name,
    /// A generated column may leave it out.
    pub data_type: Option<Written<ast::DataType>>,
    pub collation: Option<ast::ObjectName>,
    /// The position of NOT NULL, if it is there.
    pub not_null: Option<usize>,
    pub default: Option<Written<ast::Expr>>,
    pub generated: Option<Written<ast::Expr>>,
}

pub(crate) enum Alter {
    Rename(Name),
    SetSchema(Name),
    Swap(Path),
    Owner(Name),
    /// A setting of parallelism or of a rate limit.
    Tune(String),
    /// Has a sink write every key again, or tables that follow PostgreSQL be copied again.
    Resync,
    /// Takes in the columns that another system's schema has gained.
    RefreshSchema,
    RenameColumn {
        from: Name,
        to: Name,
    },
    AddKey(PrimaryKey),
    /// That of a subscription, with the literal that gave it.
    Retention {
        seconds: u32,
        written: String,
    },
    Columns(Vec<ColumnChange>),
}

pub(crate) enum ColumnChange {
    Add { column: Box<ColumnDefinition>, if_not_exists: bool },
    Drop { name: Name, if_exists: bool, cascade: bool },
    SetDefault { name: Name, default: Option<Box<Written<ast::Expr>>> },
    DropNotNull(Name),
}

pub(crate) enum Show {
    Objects { kind: Kind, schema: Option<Name>, like: Option<String> },
    Databases { like: Option<String> },
    Columns { relation: Path, like: Option<String> },
    Indexes(Path),
    Describe(Path),
    Create(Target),
}
