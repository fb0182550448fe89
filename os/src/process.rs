//! What `/proc` says about one process. It may end at any moment, so every answer is optional.

use std::fs;
use std::path::PathBuf;

use procfs_core::FromRead;
pub use procfs_core::process::{Io, Stat};

fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Every process that this one can see.
pub fn all() -> impl Iterator<Item = i32> {
    numbered("/proc")
}

/// The ids of a process's threads.
pub fn threads(pid: i32) -> impl Iterator<Item = i32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// One of a process's files. Its name and its arguments need not be UTF-8.
pub fn read(pid: i32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

/// The state and the times of a process.
pub fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

/// The state and the times of one of its threads.
pub fn thread_stat(pid: i32, thread: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/task/{thread}/stat")).ok()
}

/// Its own traffic, and that of the children it has collected.
pub fn io(pid: i32) -> Option<Io> {
    Io::from_file(format!("/proc/{pid}/io")).ok()
}

/// The bytes that went through its system calls, whether or not they reached storage.
pub fn transferred(io: Io) -> u64 {
    io.rchar + io.wchar
}

/// The same of the children that this process has collected, and of its other threads.
pub fn transferred_by_collected() -> u64 {
    let of = |whom| Io::from_file(format!("/proc/{whom}/io")).ok().map(transferred);
    of("self").zip(of("thread-self")).map_or(0, |(all, own)| all.saturating_sub(own))
}

/// Its own CPU time, and that of the children it has collected.
pub fn cpu_seconds(stat: &Stat) -> f64 {
    let ticks = (stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64;
    ticks / rustix::param::clock_ticks_per_second() as f64
}

/// The id and the state of each of its threads, which are read as they are asked for.
pub fn thread_states(stat: &Stat) -> impl Iterator<Item = (i32, char)> {
    let all = (stat.num_threads > 1).then_some(stat.pid).into_iter().flat_map(threads);
    let state = |thread| Some((thread, thread_stat(stat.pid, thread)?.state));
    let others = all.filter(|thread| *thread != stat.pid).filter_map(state);
    [(stat.pid, stat.state)].into_iter().chain(others)
}

/// Whether any of its threads is running, or waiting for a core.
pub fn is_runnable(stat: &Stat) -> bool {
    thread_states(stat).any(|(_, state)| state == 'R')
}

/// The value that a variable had when the process started.
pub fn variable(pid: i32, name: &str) -> Option<String> {
    let value = |entry: &str| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    read(pid, "environ")?.split('\0').find_map(value)
}

/// Whether it runs one of these programs, or a script of such a name.
pub fn runs_any(pid: i32, programs: &[&str]) -> bool {
    let line = read(pid, "cmdline").unwrap_or_default();
    let mut words = line.split('\0');
    // An interpreter gets its script's path as its first argument.
    let named = words.next().into_iter().chain(words.next().filter(|word| word.contains('/')));
    named.filter_map(|path| path.rsplit('/').next()).any(|name| programs.contains(&name))
}

pub(crate) fn executable(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}
