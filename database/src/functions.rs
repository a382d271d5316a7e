//! The rows of `freshet.functions`, made from the tables that resolve calls.

use freshet_catalog::postgres::routines::WINDOW_FUNCTIONS;
use freshet_expr::{AggregateFunction, Coercion, SignatureKind, signatures};
use freshet_types::{Batch, Datum};

pub fn rows() -> Batch {
    let mut rows = Batch::new();
    let mut push = |texts: [&str; 5], volatile| {
        rows.push_datums(texts.map(Datum::text).into_iter().chain([Datum::Bool(volatile)]), 1);
    };
    for one in signatures() {
        let (kind, parameters) = (kind_name(one.kind), one.parameters.join(", "));
        push([&one.name, kind, &parameters, &one.result, one.subject], one.volatile);
    }
    for (name, parameters, result) in AggregateFunction::overloads() {
        push([name, "aggregate", &parameters.join(", "), &result, "aggregates"], false);
    }
    for (name, parameters, result) in WINDOW_FUNCTIONS {
        push([name, "window function", parameters, result, "windows"], false);
    }
    rows
}

fn kind_name(kind: SignatureKind) -> &'static str {
    match kind {
        SignatureKind::Function => "function",
        SignatureKind::Operator => "operator",
        SignatureKind::SetFunction => "set function",
        SignatureKind::Cast(Coercion::Implicit) => "implicit cast",
        SignatureKind::Cast(Coercion::Assignment) => "assignment cast",
        SignatureKind::Cast(Coercion::Explicit) => "explicit cast",
    }
}
