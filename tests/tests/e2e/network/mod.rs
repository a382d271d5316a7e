//! The server as the network meets it: encryption, logins, limits and malformed messages.

mod limits;
mod login;
mod malformed;
pub mod raw;
pub mod tls;
