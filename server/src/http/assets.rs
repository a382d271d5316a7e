//! The console's files, which are compiled into the binary just as they are written.

use axum::Router;
use axum::http::header;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),+ $(,)?) => {
        [$(($name, include_str!(concat!("../../console/", $name)))),+]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files![
        "index.html",
        "icon.svg",
        "style/base.css",
        "style/data.css",
        "style/diagrams.css",
        "style/editor.css",
        "style/parts.css",
        "api.js",
        "chart.js",
        "dom.js",
        "editor.js",
        "format.js",
        "graph.js",
        "grid.js",
        "health.js",
        "highlight.js",
        "history.js",
        "layout.js",
        "login.js",
        "main.js",
        "nodes.js",
        "object.js",
        "pipeline.js",
        "plan.js",
        "sections.js",
        "tables.js",
        "widgets.js",
        "vendor/dagre.esm.js",
        "vendor/dagre.esm.js.LEGAL.txt",
    ];
    files.into_iter().fold(Router::new(), |router, (name, contents)| {
        let path = format!("/{}", name.trim_end_matches("index.html"));
        let headers = [(header::CONTENT_TYPE, media_type(name))];
        router.route(&path, get(move || std::future::ready((headers.clone(), contents))))
    })
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
