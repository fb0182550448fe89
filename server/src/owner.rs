//! Tells the connections of the service's own user from those of the host's other users.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use ecost_os::kernel;
use ecost_units::{Error, Result};

/// The kernel lists sockets a page at a time, and may skip one while others close.
const READINGS: usize = 3;

/// The user who started the service.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    uid: u32,
    listening: SocketAddr,
}

impl Owner {
    /// The user whose socket listens at `listening`.
    pub(crate) fn of(listening: SocketAddr) -> Result<Self> {
        let nobody = match listening {
            SocketAddr::V4(_) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)),
            SocketAddr::V6(_) => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)),
        };
        let uid = uid_of(listening, nobody).ok_or_else(|| {
            Error::new(
                "this system has no /proc/net/tcp that tells which user connects",
                "set ECOST_TOKEN to a secret, or add --all-users",
            )
        })?;
        Ok(Self { uid, listening })
    }

    /// Whether the connection from `peer` is this user's.
    pub(crate) fn has(self, peer: SocketAddr) -> bool {
        uid_of(peer, self.listening) == Some(self.uid)
    }
}

fn uid_of(local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    // An IPv6 socket can connect to an IPv4 address, as Java's do.
    ["/proc/net/tcp", "/proc/net/tcp6"]
        .repeat(READINGS)
        .into_iter()
        .find_map(|table| kernel::socket_owner(&fs::read_to_string(table).ok()?, local, remote))
}
