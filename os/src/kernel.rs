//! What Linux writes in `/proc` and `/sys`. The callers read the files.

use std::net::SocketAddr;

use procfs_core::net::{TcpNetEntries, TcpNetEntry};
use procfs_core::{ExplicitSystemInfo, FromBufReadSI};

/// The text on the line `name: text`, as in `cpuinfo`, `meminfo`, `status` and `io`.
pub fn value<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().strip_prefix(':')?.trim()))
}

/// The number on the line `name: 123 kB`, or on `name 123` as in `vmstat`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let rest = line.strip_prefix(name).filter(|rest| rest.starts_with([':', ' ', '\t']))?;
        rest.trim_start().trim_start_matches(':').split_whitespace().next()?.parse().ok()
    })
}

/// The numbers that lead the first line, after any label: `schedstat`, or `cpu` in `/proc/stat`.
pub fn numbers(text: &str) -> Vec<u64> {
    let words = text.lines().next().unwrap_or_default().split_whitespace();
    let unlabelled = words.skip_while(|word| word.starts_with(char::is_alphabetic));
    unlabelled.map_while(|word| word.parse().ok()).collect()
}

/// The CPUs in a mask such as `00ff,ffffffff`.
pub fn cpus_in_mask(mask: &str) -> u32 {
    mask.chars().filter_map(|c| c.to_digit(16)).map(u32::count_ones).sum()
}

/// The major and minor version in a release such as `5.14.0-362.el9`.
pub fn version(release: &str) -> Option<(u32, u32)> {
    let mut parts = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}

/// The user who holds the socket from `local` to `remote`, in `/proc/net/tcp` or `tcp6`.
pub fn socket_owner(table: &str, local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let is_little_endian = cfg!(target_endian = "little");
    let system = ExplicitSystemInfo {
        boot_time_secs: 0,
        ticks_per_second: 0,
        page_size: 0,
        is_little_endian,
    };
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    // A socket that its process has closed has no inode, and may be listed as root's.
    let is_it = |socket: &TcpNetEntry| {
        let ends = [socket.local_address, socket.remote_address];
        socket.inode != 0 && ends.map(plain) == [local, remote].map(plain)
    };
    let sockets = TcpNetEntries::from_buf_read(table.as_bytes(), &system).ok()?.0;
    sockets.into_iter().find(is_it).map(|socket| socket.uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_not_confused_with_a_longer_name() {
        let text = "model name\t: 7 cores\nmodel\t\t: 85\nPss_Anon:  4 kB\nPss:  12 kB\n\
            oom_kill_disable 1\noom_kill 3";
        assert_eq!(["model", "Pss", "oom_kill"].map(|n| field(text, n)), [85, 12, 3].map(Some));
        assert_eq!(value(text, "model"), Some("85"));
    }

    #[test]
    fn lists_masks_and_versions_are_read() {
        assert_eq!(numbers("cpu  1 2 3\ncpu0 4 5"), [1, 2, 3]);
        assert_eq!(numbers("900 80 7\n"), [900, 80, 7]);
        assert_eq!(cpus_in_mask("00ff,00000003\n"), 10);
        assert_eq!(version("5.14.0-362.el9"), Some((5, 14)));
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn a_socket_is_its_users_until_it_is_closed() {
        let table = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid\n\
            0: 0100007F:0050 0100007F:1000 01 0:0 00:0 0 7 0 11 1\n\
            1: 0100007F:1000 0100007F:0050 01 0:0 00:0 0 1000 0 12 1\n\
            2: 0100007F:1001 0100007F:0050 05 0:0 03:0 0 0 0 0 3\n\
            3: 0000000000000000FFFF00000100007F:1002 0000000000000000FFFF00000100007F:0050 \
               01 0:0 00:0 0 1002 0 13 1";
        let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
        let owners = [4096, 4097, 4098, 4099].map(|port| socket_owner(table, at(port), at(80)));
        assert_eq!(owners, [Some(1000), None, Some(1002), None]);
    }
}
