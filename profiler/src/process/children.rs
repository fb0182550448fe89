//! What the keeper needs to know of its descendants, beyond their memory.

use std::fs::File;
use std::io::Read;

use ecost_os::kernel::field;
use ecost_os::process;
use ecost_os::tree::Tree;

use super::Io;

/// The descendants that sleep for a signal although a child of theirs has ended.
pub(super) fn missed_wakeups(tree: &mut Tree) -> Vec<i32> {
    let sleeps =
        |pid: &i32| process::read(*pid, "wchan").is_some_and(|at| at.contains("sigsuspend"));
    let stats = tree.descendants().into_iter().filter_map(process::stat);
    stats.filter(|stat| stat.state == 'Z').map(|stat| stat.ppid).filter(sleeps).collect()
}

/// The traffic of the collected descendants: this process's account less its only thread's.
pub(super) fn io_of_children() -> Option<Io> {
    let account = |path: &str| {
        let mut buffer = [0; 512];
        let length = File::open(path).ok()?.read(&mut buffer).ok()?;
        let get = |name| field(std::str::from_utf8(&buffer[..length]).ok()?, name);
        let calls = get("syscr")? + get("syscw")?;
        Some((Io { read: get("rchar")?, written: get("wchar")?, calls }, length as u64))
    };
    let (own, length) = account(&format!("/proc/self/task/{}/io", std::process::id()))?;
    let (all, _) = account("/proc/self/io")?;
    // The second account includes the one call that read the first.
    Some(Io {
        read: all.read.saturating_sub(own.read + length),
        written: all.written.saturating_sub(own.written),
        calls: all.calls.saturating_sub(own.calls + 1),
    })
}
