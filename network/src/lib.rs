//! Authenticated, encrypted links between the nodes of a cluster.
//!
//! A [`Link`] carries whole messages over TCP. It begins with a [Noise](https://noiseprotocol.org)
//! `NNpsk0` handshake, by which both ends prove that they have the cluster's [`Secret`] without
//! sending it, and agree on keys that a later theft of the secret does not reveal.

mod handshake;
mod link;
mod listener;

pub use handshake::{Secret, dial};
pub use link::{Link, LinkReader, LinkWriter};
pub use listener::Listener;
