//! The requests that a follower passes on to node 0, each through a tunnel of its own.
//!
//! The follower has checked where a request comes from, since only it knows its own names. Node 0
//! checks the login, and gets no other header.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::connection::{Peer, serve};
use super::query::MAX_REQUEST_BYTES;
use super::{Refusal, Site, read_body};
use crate::cluster::{Protocol, Relay};

/// Far more than the largest answer, even if every byte of that is escaped.
const MAX_RESPONSE_BYTES: u64 = 256 << 20;

/// On a follower, has node 0 answer in place of the route.
pub async fn pass_on(
    State(site): State<Arc<Site>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match site.relay() {
        Some(relay) => ask(relay, peer, request).await.into_response(),
        None => next.run(request).await,
    }
}

/// On node 0, answers the request that comes through `stream`.
pub async fn serve_relayed(
    site: Arc<Site>,
    stream: UnixStream,
    address: SocketAddr,
    is_encrypted: bool,
) -> io::Result<()> {
    stream.set_nonblocking(true)?;
    let stream = tokio::net::UnixStream::from_std(stream)?;
    serve(site.routes(), stream, Peer { address, is_encrypted }).await
}

async fn ask(relay: &Arc<Relay>, peer: Peer, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let body = read_body(body, MAX_REQUEST_BYTES).await?;
    // HTTP/1.0 rules out a chunked answer, and closes the connection after it.
    let mut text = format!("{} {} HTTP/1.0\r\nHost: localhost\r\n", head.method, head.uri.path());
    // A value that `to_str` gives has no line break.
    if let Some(Ok(login)) = head.headers.get(header::AUTHORIZATION).map(|it| it.to_str()) {
        text += &format!("Authorization: {login}\r\n");
    }
    text += &format!("Content-Length: {}\r\n\r\n", body.len());

    let protocol = Protocol::Http { was_encrypted: peer.is_encrypted };
    let (mut stream, mut answer) = (relay.connect(protocol, peer.address).await?, Vec::new());
    // Node 0 may refuse a request without reading all of it, so only a whole answer counts.
    let _ = stream.write_all(&[text.as_bytes(), &body].concat()).await;
    let _ = stream.take(MAX_RESPONSE_BYTES).read_to_end(&mut answer).await;
    Ok(parse(answer).ok_or_else(|| relay.unreachable("no whole answer"))?)
}

fn parse(mut answer: Vec<u8>) -> Option<Response> {
    let body = answer.split_off(answer.windows(4).position(|it| it == b"\r\n\r\n")? + 4);
    let mut lines = str::from_utf8(&answer).ok()?.lines();
    let mut response = Response::builder().status(lines.next()?.split(' ').nth(1)?);
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        match name {
            "content-length" if value != body.len().to_string() => return None,
            "content-type" => response = response.header(name, value),
            _ => {}
        }
    }
    response.body(Body::from(body)).ok()
}
