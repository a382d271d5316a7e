//! Loopback ports that stay ours while a service is down, so that it can come back on them.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;

/// Below the range from which Linux and macOS number outgoing connections.
const CANDIDATES: Range<u16> = 15_000..32_000;

/// A free TCP port on 127.0.0.1, which no other test takes until this is dropped.
///
/// It displays as `127.0.0.1:<number>`. Left unused, it is an address that refuses connections.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// Holding the UDP port of the same number is the lock, and works across processes.
    _claim: UdpSocket,
}

impl Port {
    /// Reserves a port.
    pub fn reserve() -> Port {
        let try_one = |_| {
            let number = rand::random_range(CANDIDATES);
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Port { number, _claim: claim })
        };
        CANDIDATES.into_iter().find_map(try_one).expect("no loopback port is free")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    pub(crate) fn accepts_connections(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "127.0.0.1:{}", self.number)
    }
}
