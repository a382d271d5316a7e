//! What CREATE accepts, and how it refuses the rest.

use std::sync::Arc;

use freshet_types::{DataType, Field, Result};

use super::{Pairs, shape, spec};
use crate::{Sink, SinkInput, Source};

const SECRET: &str = "hunter2";

fn source(with: Pairs<'_>, words: &str) -> Result<Arc<dyn Source>> {
    let base = [("connector", "kafka"), ("topic", "t"), ("properties.bootstrap.server", "b:1")];
    crate::source(&spec(&[&base, with].concat(), words, &[]), &shape(&[]))
}

/// A sink of a relation `(id, name, score)` that is keyed by `key` and is not append-only.
fn sink(with: Pairs<'_>, words: &str, encode: Pairs<'_>, key: &[usize]) -> Result<Arc<dyn Sink>> {
    let fields = [("id", DataType::Int4), ("name", DataType::Text), ("score", DataType::Float8)]
        .map(|(name, data_type)| Field::new(name, data_type));
    let with = [&[("connector", "redis"), ("redis.url", "redis://u:hunter2@h/1")], with].concat();
    crate::sink(&spec(&with, words, encode), SinkInput { fields: &fields, key, append_only: false })
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let Err(error) = outcome else { panic!("accepted, rather than refused with: {cause}") };
    let message = format!("{error:#}");
    assert!(message.contains(cause) && !message.contains(SECRET), "{cause}: {message}");
}

#[test]
fn kafka_options_are_accepted_without_a_broker() {
    let with = [
        ("kafka.scan.startup.mode", "LATEST"),
        ("scan.startup.timestamp_millis", "5"),
        ("group.id.prefix", "app"),
        ("properties.security.protocol", "sasl_ssl"),
        ("properties.sasl.mechanism", "scram-sha-256"),
        ("properties.sasl.username", "u"),
        ("properties.sasl.password", SECRET),
        ("properties.ssl.ca.location", "/missing"),
        ("properties.sync.call.timeout", "30s"),
        ("properties.enable.auto.commit", "true"),
        ("properties.isolation.level", "read_committed"),
        ("properties.topic.metadata.refresh.interval.ms", "1000"),
    ];
    assert_eq!(source(&with, "PLAIN JSON").unwrap().consumer_group("7"), "app-7");
    assert_eq!(source(&[], "PLAIN JSON").unwrap().consumer_group("7"), "freshet-7");
    assert_eq!(source(&[("group.id", "g")], "PLAIN JSON").unwrap().consumer_group("7"), "g");
}

#[test]
fn kafka_options_are_refused_by_name() {
    for (name, value, cause) in [
        ("connector", "pulsar", "\"pulsar\" is not supported"),
        ("topic", "a,b", "one topic"),
        ("kafka.topic", "t", "cannot both be given"),
        ("scan.startup.mod", "latest", "meant \"scan.startup.mode\""),
        ("scan.startup.mode", "newest", "earliest, latest"),
        ("scan.startup.timestamp.millis", "-2", "milliseconds"),
        ("datestyle", "German", "MDY, DMY"),
        ("group.id", "", "group.id"),
        ("properties.bootstrap.server", "u:hunter2@host:1", "host:port"),
        ("properties.sync.call.timeout", "5", "sync.call.timeout"),
        ("properties.sasl.pasword", SECRET, "no such property"),
        ("properties.sasl.password", "hunter2\0", "sasl.password"),
        ("properties.sasl.password", SECRET, "no effect"),
        ("properties.ssl_key", SECRET, "ssl_key"),
        ("properties.ssl.ca.location", "/ca", "no effect"),
        ("properties.security.protocol", "SASL_SSL", "sasl.mechanism\" is required"),
        ("properties.sasl.mechanism", "GSSAPI", "\"GSSAPI\" is not supported"),
        ("properties.fetch.min.bytes", "many", "fetch.min.bytes"),
        ("properties.plugin.library.paths", "x", "load code"),
        ("properties.ssl.engine.location", "x", "load code"),
        ("properties.sasl.kerberos.kinit.cmd", "x", "run a command"),
        ("properties.isolation.level", "read_uncommitted", "always \"read_committed\""),
        ("properties.allow.auto.create.topics", "true", "always \"false\""),
        ("properties.auto.offset.reset", "earliest", "scan.startup.mode"),
        ("properties.topic.auto.offset.reset", "earliest", "not supported"),
    ] {
        assert_refused(source(&[(name, value)], "PLAIN JSON"), cause);
    }
    assert_refused(source(&[], ""), "FORMAT clause");
    assert_refused(source(&[], "UPSERT JSON"), "FORMAT UPSERT");
    assert_refused(source(&[], "PLAIN AVRO"), "ENCODE AVRO");
    assert_refused(source(&[], "PLAIN JSON TEXT"), "KEY ENCODE TEXT");
}

#[test]
fn only_upsert_deletes_and_plain_must_be_forced() {
    let forced = [("force_append_only", "true")];
    assert!(sink(&[], "UPSERT JSON", &[], &[0]).unwrap().deletes());
    assert!(!sink(&[], "UPSERT JSON", &[("ignore_delete", "true")], &[0]).unwrap().deletes());
    assert!(!sink(&forced, "PLAIN JSON", &[], &[0]).unwrap().deletes());
    assert!(!sink(&[], "PLAIN JSON", &forced, &[0]).unwrap().deletes());
    assert_refused(sink(&[], "PLAIN JSON", &[], &[0]), "append-only");
    assert_refused(sink(&forced, "PLAIN JSON", &[("ignore_delete", "false")], &[0]), "differs");
    let both = [forced[0], ("ignore_delete", "true")];
    assert_refused(sink(&[], "PLAIN JSON", &both, &[0]), "cannot both");
}

#[test]
fn a_sink_reads_only_the_columns_it_names() {
    let templates = [("key_format", "{name}"), ("value_format", "{score}{id}{score}")];
    let template =
        sink(&[("primary_key", "name, id")], "UPSERT TEMPLATE", &templates, &[3]).unwrap();
    assert_eq!((template.key_columns(), template.value_columns()), (&[1][..], &[0, 2][..]));
    let json = sink(&[], "UPSERT JSON", &[], &[1, 0]).unwrap();
    assert_eq!((json.key_columns(), json.value_columns()), (&[0, 1][..], &[0, 1, 2][..]));
}

#[test]
fn redis_options_are_refused_by_name() {
    for (name, value, cause) in [
        ("primary_key", " ", "names no column"),
        ("primary_key", "id,nmae", "meant \"name\""),
        ("type", "upsert", "\"type\" is not supported"),
        ("snapshot", "false", "not supported"),
        ("redis.url", r#"["redis://u:hunter2@a", 1]"#, "JSON array of URLs"),
        ("redis.url", "[]", "JSON array of URLs"),
        ("ttl", "0", "whole number of seconds"),
        ("redis.url", "rediss://u:hunter2@host/#insecure", "not supported"),
        ("redis.url", "u:hunter2@host", "redis.url"),
        ("redis.url", "redis://hunter2:1#x@host", "percent-encode"),
        ("redis.url", "redis://u:hunter2@host/db", "redis.url"),
    ] {
        assert_refused(sink(&[(name, value)], "UPSERT JSON", &[], &[0]), cause);
    }
    for (name, value, cause) in [
        ("key_format", "{name}", "not in the primary key"),
        ("key_format", "constant", "no placeholder"),
        ("value_format", "{ID}", "\"ID\" named in value_format"),
        ("value_format", r#"{"a":{id}}"#, "literal brace"),
        ("redis_value_type", "list", "string, hash, sorted_set"),
        ("redis_value_type", "hash", "\"value_format\" is not supported"),
        ("redis_value_type", "sorted_set", "\"member\" is required"),
        ("redis_value_type", "pubsub", "exactly one of"),
        ("force_append_only", "yes", "true, false"),
        ("jsonb.handling.mode", "dynamic", "ENCODE option \"jsonb.handling.mode\""),
    ] {
        let encode = [("key_format", "{id}"), ("value_format", "{id}"), (name, value)];
        assert_refused(sink(&[], "UPSERT TEMPLATE", &encode, &[0]), cause);
    }
    assert_refused(sink(&[], "UPSERT TEMPLATE", &[], &[0]), "\"key_format\" is required");
    assert_refused(sink(&[], "UPSERT JSON", &[], &[0, 3]), "\"primary_key\" is required");
    assert_refused(sink(&[], "UPSERT JSON", &[], &[]), "\"primary_key\" is required");
    assert_refused(sink(&[], "UPSERT JSON TEXT", &[], &[0, 1]), "one column");
    assert_refused(sink(&[], "UPSERT JSON TEXT", &[], &[2]), "double precision");
    assert_refused(sink(&[], "UPSERT JSON BYTES", &[], &[0]), "KEY ENCODE BYTES");
    assert_refused(sink(&[], "DEBEZIUM JSON", &[], &[0]), "FORMAT DEBEZIUM");
    assert_refused(sink(&[], "UPSERT AVRO", &[], &[0]), "ENCODE AVRO");
}
