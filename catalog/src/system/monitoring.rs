//! The columns of the `freshet.*` tables.

use std::sync::LazyLock;

use freshet_types::DataType::{self, Bool, Float8, Int4, Int8, Text, Timestamptz};

pub static SOURCES: &[(&str, DataType)] = &[
    ("name", Text),
    ("status", Text),
    ("lag", Int8),
    ("last_error", Text),
    ("schema", Text),
    ("connector", Text),
    ("consumer_group", Text),
    ("errors", Int8),
    ("watermark", Text),
    ("late_rows", Int8),
];

pub static PARTITIONS: &[(&str, DataType)] = &[
    ("source", Text),
    ("partition", Int4),
    ("next_offset", Int8),
    ("end_offset", Int8),
    ("lag", Int8),
    ("schema", Text),
    ("watermark", Text),
    ("idle", Bool),
];

pub static VIEWS: &[(&str, DataType)] =
    &[("name", Text), ("status", Text), ("last_error", Text), ("schema", Text), ("errors", Int8)];

pub static SINKS: &[(&str, DataType)] = &[
    ("name", Text),
    ("status", Text),
    ("backlog", Int8),
    ("last_error", Text),
    ("schema", Text),
    ("connector", Text),
    ("errors", Int8),
    ("node", Int4),
];

pub static ERRORS: &[(&str, DataType)] = &[
    ("at", Timestamptz),
    ("object", Text),
    ("kind", Text),
    ("location", Text),
    ("message", Text),
    ("payload", Text),
    ("schema", Text),
];

pub static JOBS: &[(&str, DataType)] = &[
    ("name", Text),
    ("kind", Text),
    ("rows_done", Int8),
    ("rows_total", Int8),
    ("schema", Text),
    ("id", Int8),
    ("rate", Int8),
    ("waiting_for", Text),
];

pub static MEMORY: &[(&str, DataType)] = &[
    ("limit_bytes", Int8),
    ("resident_bytes", Int8),
    ("cache_bytes", Int8),
    ("cache_allowed_bytes", Int8),
    ("statement_bytes", Int8),
    ("evictions", Int8),
    ("read_backs", Int8),
    ("spilled_bytes", Int8),
];

pub static FUNCTIONS: &[(&str, DataType)] = &[
    ("name", Text),
    ("kind", Text),
    ("parameters", Text),
    ("result", Text),
    ("subject", Text),
    ("volatile", Bool),
];

pub static OBJECTS: &[(&str, DataType)] = &[
    ("name", Text),
    ("kind", Text),
    ("status", Text),
    ("rows_in", Int8),
    ("rows_out", Int8),
    ("rate_in", Float8),
    ("rate_out", Float8),
    ("delay_seconds", Float8),
    ("lag", Int8),
    ("backlog", Int8),
    ("state_bytes", Int8),
    ("errors", Int8),
    ("recent_errors", Int8),
    ("last_error", Text),
    ("connector", Text),
    ("owned", Bool),
    ("definition", Text),
    ("schema", Text),
    ("id", Int8),
];

pub static DEPENDENCIES: &[(&str, DataType)] = &[
    ("name", Text),
    ("input", Text),
    ("kind", Text),
    ("schema", Text),
    ("input_schema", Text),
    ("id", Int8),
    ("input_id", Int8),
];

pub static HISTORY: &[(&str, DataType)] = &[
    ("at", Timestamptz),
    ("name", Text),
    ("rate_in", Float8),
    ("rate_out", Float8),
    ("delay_seconds", Float8),
    ("waiting", Int8),
    ("schema", Text),
    ("id", Int8),
];

pub static OPERATORS: LazyLock<[(&str, DataType); 12]> = LazyLock::new(|| {
    [
        ("name", Text),
        ("fragment", Int4),
        ("operator", Int4),
        ("inputs", DataType::array(Int4)),
        ("follows_exchange", Bool),
        ("description", Text),
        ("rows_in", Int8),
        ("rows_out", Int8),
        ("state_bytes", Int8),
        ("busy_seconds", Float8),
        ("schema", Text),
        ("id", Int8),
    ]
});

pub static LATENCIES: &[(&str, DataType)] =
    &[("kind", Text), ("up_to_seconds", Float8), ("count", Int8), ("total_seconds", Float8)];

pub static NODES: &[(&str, DataType)] = &[
    ("node", Int4),
    ("address", Text),
    ("status", Text),
    ("buckets", Int4),
    ("workers", Int4),
    ("epoch", Int8),
    ("memory_bytes", Int8),
    ("disk_bytes", Int8),
    ("sent_bytes", Int8),
    ("last_seen", Timestamptz),
    ("last_error", Text),
    ("coordinated_epochs", Int8),
    ("coordination_seconds", Float8),
];
