//! Finds the descendants of processes.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::process;

/// Finds this process's descendants.
///
/// Where the kernel does not list children, it reads each process's parent, and remembers the
/// strangers, of which a login node has thousands.
#[derive(Default)]
pub struct Tree {
    strangers: HashSet<i32>,
}

impl Tree {
    /// The living descendants, parents first.
    pub fn descendants(&mut self) -> Vec<i32> {
        if lists_children() { below(&[std::process::id() as i32]) } else { self.scan() }
    }

    fn scan(&mut self) -> Vec<i32> {
        let all: HashSet<i32> = process::all().collect();
        self.strangers.retain(|pid| all.contains(pid));
        let mut families = families(all.difference(&self.strangers).copied());
        let mut children = |pid| families.remove(&pid).unwrap_or_default();
        let ours = offspring(&mut children, vec![std::process::id() as i32]);
        // A process whose parent vanished during the scan is neither ours nor a stranger yet.
        let foreign = self.strangers.iter().copied().chain([0]).collect();
        self.strangers.extend(offspring(&mut children, foreign));
        ours
    }
}

/// The living descendants of any processes, parents first.
pub fn below(roots: &[i32]) -> Vec<i32> {
    if lists_children() {
        return offspring(listed_children, roots.to_vec());
    }
    let mut families = families(process::all());
    offspring(|pid| families.remove(&pid).unwrap_or_default(), roots.to_vec())
}

fn lists_children() -> bool {
    Path::new("/proc/thread-self/children").exists()
}

fn listed_children(pid: i32) -> Vec<i32> {
    let lists = process::threads(pid)
        .filter_map(|thread| process::read(pid, &format!("task/{thread}/children")));
    lists.collect::<Vec<_>>().join(" ").split_whitespace().flat_map(str::parse).collect()
}

/// These processes by their parents.
fn families(pids: impl Iterator<Item = i32>) -> HashMap<i32, Vec<i32>> {
    let mut families: HashMap<i32, Vec<i32>> = HashMap::new();
    for stat in pids.filter_map(process::stat) {
        families.entry(stat.ppid).or_default().push(stat.pid);
    }
    families
}

/// Everything below `roots`, once each, although an orphan may change its parent meanwhile.
fn offspring(mut children: impl FnMut(i32) -> Vec<i32>, mut roots: Vec<i32>) -> Vec<i32> {
    let (mut found, mut seen) = (Vec::new(), roots.iter().copied().collect::<HashSet<_>>());
    while let Some(parent) = roots.pop() {
        let mut below = children(parent);
        below.retain(|pid| seen.insert(*pid));
        found.extend(&below);
        roots.extend(below);
    }
    found
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_kernels_lists_and_a_scan_both_find_a_grandchild() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "sh -c 'echo $$; read line'; :"]);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let family = [child.id() as i32, said.parse().unwrap()];
        assert_eq!(below(&family[..1]), family[1..]);
        assert_eq!(Tree::default().descendants(), family);
        assert_eq!(Tree::default().scan(), family);
        child.wait().unwrap();
    }
}
