//! Every session parameter, with its default and the values that it takes.

use freshet_types::{Result, error};

const SERVER_VERSION: &str = concat!("17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");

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
    Boolean,
    TimeZone,
    DateStyle,
    SearchPath,
    StatementTimeout,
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

/// How many of the first settings are reported to the client.
pub const REPORTED: usize = 11;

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
    setting("session_authorization", super::USER, Rule::ReadOnly, "The session's user."),
    setting("standard_conforming_strings", "on", ON, "A backslash in '...' is itself."),
    setting("TimeZone", "UTC", Rule::TimeZone, "The zone in which times are read and printed."),
    setting("bytea_output", "hex", Rule::Only(&[]), "How bytea is printed."),
    setting("client_min_messages", "notice", LEVELS, "Notices are not sent if this is warning or error."),
    setting("extra_float_digits", "1", Rule::Only(&["2", "3"]), "Floats are printed in their shortest exact form."),
    setting("search_path", "\"$user\", public", Rule::SearchPath, "The schemas searched for a name."),
    setting("server_version_num", "170000", Rule::ReadOnly, "The server's version as a number."),
    setting("statement_timeout", "0", Rule::StatementTimeout, "How long a statement may run; 0 for no limit."),
    setting("transaction_isolation", "read committed", Rule::Only(&[]), "Each statement sees one snapshot."),
    setting("lock_timeout", "0", Rule::Any, "Has no effect; no statement holds a lock past its end."),
    setting("idle_in_transaction_session_timeout", "0", Rule::Any, "Has no effect; each statement commits by itself."),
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
    let lower = name.to_ascii_lowercase();
    let bare = lower.strip_prefix("rw_").unwrap_or(&lower);
    let found = SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(bare));
    found.ok_or_else(|| error!(UndefinedObject, "unrecognized configuration parameter \"{name}\""))
}
