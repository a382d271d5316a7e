//! Every session parameter, with its default and the values that it takes.

use freshet_types::{Result, error};

const SERVER_VERSION: &str = concat!("17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");

/// PostgreSQL's name for snapshot isolation.
pub const SNAPSHOT_ISOLATION: &str = "repeatable read";
pub const SERIALIZABLE: &str = "serializable";
pub const ISOLATION_LEVELS: &[&str] =
    &[SERIALIZABLE, SNAPSHOT_ISOLATION, "read committed", "read uncommitted"];

pub struct Setting {
    pub name: &'static str,
    pub default: &'static str,
    pub rule: Rule,
    pub description: &'static str,
}

#[derive(Clone, Copy)]
pub enum Rule {
    ReadOnly,
    /// Any value is remembered, and changes nothing.
    Any,
    /// Only these spellings of the default are accepted.
    Only(&'static [&'static str]),
    /// One of these words.
    OneOf(&'static [&'static str]),
    /// Shown as `true` or `false`, as RisingWave's are.
    Boolean,
    /// Shown as `on` or `off`, as PostgreSQL's are.
    Switch,
    /// A level of isolation. The weaker ones become the one that a transaction really gets.
    Isolation,
    /// The default, or the name of the session's own user.
    User,
    TimeZone,
    DateStyle,
    SearchPath,
    Timeout,
}

const fn setting(
    name: &'static str,
    default: &'static str,
    rule: Rule,
    description: &'static str,
) -> Setting {
    Setting { name, default, rule, description }
}

const ON: Rule = Rule::Only(&["on", "true", "yes", "1"]);
const OFF: Rule = Rule::Only(&["false", "no", "0"]);
const C_LOCALE: Rule = Rule::Only(&["posix", "c.utf-8", "c.utf8"]);
const LEVELS: Rule = Rule::OneOf(&[
    "debug5", "debug4", "debug3", "debug2", "debug1", "debug", "log", "info", "notice", "warning",
    "error",
]);

/// A knob of RisingWave's, which Freshet does not need.
const fn tuning(name: &'static str, default: &'static str) -> Setting {
    let rule =
        if matches!(default.as_bytes(), b"true" | b"false") { Rule::Boolean } else { Rule::Any };
    setting(name, default, rule, "Accepted for scripts written for RisingWave; has no effect.")
}

/// A knob of PostgreSQL's that changes no result.
const fn inert(name: &'static str, default: &'static str) -> Setting {
    let rule = if matches!(default.as_bytes(), b"on" | b"off") { Rule::Switch } else { Rule::Any };
    setting(name, default, rule, "Accepted for clients written for PostgreSQL; has no effect.")
}

/// How many of the first settings are reported to the client.
pub const REPORTED: usize = 14;

#[rustfmt::skip]
pub static SETTINGS: &[Setting] = &[
    setting("application_name", "", Rule::Any, "The name of the client."),
    setting("client_encoding", "UTF8", Rule::Only(&["utf-8", "unicode", "sql_ascii"]), "The client's character set."),
    setting("DateStyle", "ISO, MDY", Rule::DateStyle, "How to read a date that starts with a day or month."),
    setting("integer_datetimes", "on", Rule::ReadOnly, "Times are whole microseconds."),
    setting("IntervalStyle", "postgres", Rule::Only(&[]), "How intervals are printed."),
    setting("is_superuser", "on", Rule::ReadOnly, "Whether the user is a superuser."),
    setting("server_encoding", "UTF8", Rule::ReadOnly, "The server's character set."),
    setting("server_version", SERVER_VERSION, Rule::ReadOnly, "The server's version."),
    setting("session_authorization", "", Rule::User, "The session's user."),
    setting("standard_conforming_strings", "on", ON, "A backslash in '...' is itself."),
    setting("TimeZone", "UTC", Rule::TimeZone, "The zone in which times are read and printed."),
    setting("default_transaction_read_only", "off", Rule::Switch, "Whether a new transaction is read-only."),
    setting("in_hot_standby", "off", Rule::ReadOnly, "The server is not a standby."),
    setting("scram_iterations", "4096", Rule::Only(&[]), "How often a new password is hashed."),
    setting("bytea_output", "hex", Rule::Only(&[]), "How bytea is printed."),
    setting("client_min_messages", "notice", LEVELS, "Notices are not sent if this is warning or error."),
    setting("extra_float_digits", "1", Rule::Only(&["2", "3"]), "Floats are printed in their shortest exact form."),
    setting("search_path", "\"$user\", public", Rule::SearchPath, "The schemas searched for a name."),
    setting("server_version_num", "170000", Rule::ReadOnly, "The server's version as a number."),
    setting("statement_timeout", "0", Rule::Timeout, "How long a statement may run; 0 for no limit."),
    setting("transaction_isolation", SNAPSHOT_ISOLATION, Rule::Isolation, "The isolation level of this transaction."),
    setting("transaction_read_only", "off", Rule::Switch, "Whether this transaction is read-only."),
    setting("transaction_deferrable", "off", Rule::Switch, "Has no effect; a transaction that only reads never fails for a conflict."),
    setting("default_transaction_isolation", SNAPSHOT_ISOLATION, Rule::Isolation, "The isolation level of a new transaction."),
    setting("default_transaction_deferrable", "off", Rule::Switch, "Whether a new transaction is deferrable."),
    setting("idle_in_transaction_session_timeout", "0", Rule::Timeout, "How long a session may be idle in a transaction; 0 for an hour if it holds a snapshot."),
    setting("idle_session_timeout", "0", Rule::Timeout, "How long a session may be idle outside a transaction; 0 for no limit."),
    setting("transaction_timeout", "0", Rule::Only(&[]), "A transaction may go on for any time."),
    setting("lock_timeout", "0", Rule::Timeout, "How long a statement may wait for an advisory lock; 0 for no limit."),
    setting("role", "none", Rule::User, "A session always acts as its own user."),
    setting("array_nulls", "on", ON, "NULL in the text of an array is a null."),
    setting("transform_null_equals", "off", OFF, "A comparison with NULL gives NULL."),
    setting("quote_all_identifiers", "off", OFF, "Names are quoted only where they must be."),
    setting("session_replication_role", "origin", Rule::Only(&[]), "There are no triggers to turn off."),
    setting("password_encryption", "scram-sha-256", Rule::Only(&[]), "How passwords are stored."),
    setting("default_table_access_method", "heap", Rule::Only(&[]), "There is one kind of table."),
    setting("default_tablespace", "", Rule::Only(&[]), "There are no tablespaces."),
    setting("lc_collate", "C", Rule::ReadOnly, "Text is ordered by its bytes."),
    setting("lc_ctype", "C", Rule::ReadOnly, "The locale that classifies characters."),
    setting("lc_messages", "C", Rule::Any, "Has no effect; messages are in English."),
    setting("lc_monetary", "C", C_LOCALE, "The locale in which money is formatted."),
    setting("lc_numeric", "C", C_LOCALE, "The locale in which numbers are formatted."),
    setting("lc_time", "C", C_LOCALE, "The locale in which times are formatted."),
    setting("max_identifier_length", "63", Rule::ReadOnly, "The longest name that a client should make."),
    setting("max_index_keys", "32", Rule::ReadOnly, "The most columns that a client should put in an index."),
    setting("max_function_args", "100", Rule::ReadOnly, "The most arguments that a client should give a function."),
    setting("max_prepared_transactions", "0", Rule::ReadOnly, "There is no two-phase commit."),
    setting("block_size", "8192", Rule::ReadOnly, "The size of the pages that the catalogs count."),
    setting("fsync", "on", Rule::ReadOnly, "Every commit is synced to disk."),
    setting("synchronous_commit", "on", Rule::OneOf(&["on", "off", "local", "remote_write", "remote_apply"]), "Has no effect; every commit is synced."),
    inert("check_function_bodies", "on"),
    inert("cursor_tuple_fraction", "0.1"),
    inert("deadlock_timeout", "1s"),
    inert("default_statistics_target", "100"),
    inert("effective_cache_size", "4GB"),
    inert("enable_bitmapscan", "on"),
    inert("enable_hashagg", "on"),
    inert("enable_hashjoin", "on"),
    inert("enable_indexonlyscan", "on"),
    inert("enable_indexscan", "on"),
    inert("enable_mergejoin", "on"),
    inert("enable_nestloop", "on"),
    inert("enable_seqscan", "on"),
    inert("enable_sort", "on"),
    inert("escape_string_warning", "on"),
    inert("from_collapse_limit", "8"),
    inert("jit", "off"),
    inert("join_collapse_limit", "8"),
    inert("log_min_duration_statement", "-1"),
    inert("log_statement", "none"),
    inert("maintenance_work_mem", "64MB"),
    inert("max_parallel_workers_per_gather", "0"),
    inert("plan_cache_mode", "auto"),
    inert("random_page_cost", "4"),
    inert("restrict_nonsystem_relation_kind", ""),
    inert("synchronize_seqscans", "off"),
    inert("tcp_keepalives_count", "0"),
    inert("tcp_keepalives_idle", "0"),
    inert("tcp_keepalives_interval", "0"),
    inert("temp_buffers", "8MB"),
    inert("work_mem", "4MB"),
    inert("xmloption", "content"),
    setting("row_security", "on", Rule::Any, "Has no effect; there are no policies."),
    setting("background_ddl", "false", Rule::Boolean, "Whether CREATE returns before the existing data is read."),
    setting("batch_expr_strict_mode", "true", Rule::Boolean, "If false, a failing expression in a SELECT gives NULL."),
    setting("implicit_flush", "false", Rule::Boolean, "Has no effect; a write is always visible when it returns."),
    tuning("backfill_rate_limit", "-1"),
    tuning("batch_enable_lookup_join", "true"),
    tuning("batch_enable_sort_agg", "true"),
    tuning("batch_parallelism", "0"),
    tuning("dml_rate_limit", "-1"),
    tuning("enable_join_ordering", "true"),
    tuning("enable_share_plan", "true"),
    tuning("enable_two_phase_agg", "true"),
    tuning("force_split_distinct_agg", "false"),
    tuning("force_two_phase_agg", "false"),
    tuning("query_mode", "auto"),
    tuning("sink_decouple", "default"),
    tuning("sink_rate_limit", "-1"),
    tuning("source_rate_limit", "-1"),
    tuning("streaming_allow_jsonb_in_stream_key", "true"),
    tuning("streaming_enable_bushy_join", "true"),
    tuning("streaming_enable_delta_join", "false"),
    tuning("streaming_join_encoding", "memory_optimized"),
    tuning("streaming_max_parallelism", "256"),
    tuning("streaming_over_window_cache_policy", "full"),
    tuning("streaming_parallelism", "0"),
    tuning("streaming_use_arrangement_backfill", "true"),
    tuning("streaming_use_shared_source", "true"),
    tuning("streaming_use_snapshot_backfill", "false"),
    tuning("visibility_mode", "default"),
];

/// The parameter of this name, in any case, and with or without RisingWave's `rw_` before it.
pub fn find(name: &str) -> Result<&'static Setting> {
    let prefixed = name.split_at_checked(3).filter(|(start, _)| start.eq_ignore_ascii_case("rw_"));
    let bare = prefixed.map_or(name, |(_, rest)| rest);
    let found = SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(bare));
    found.ok_or_else(|| error!(UndefinedObject, "unrecognized configuration parameter \"{name}\""))
}
