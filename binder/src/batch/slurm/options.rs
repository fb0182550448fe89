//! Reads the user's own arguments for `sbatch`, where ecost must know what they say.

use crate::batch::BatchQueue;

/// An option of `sbatch`: its letter, and its long names.
#[derive(Clone, Copy)]
pub(crate) struct Name(char, &'static [&'static str]);

pub(crate) const ACCOUNT: Name = Name('A', &["account"]);
pub(crate) const CLUSTERS: Name = Name('M', &["clusters", "cluster"]);
pub(crate) const NODES: Name = Name('N', &["nodes"]);
pub(crate) const QOS: Name = Name('q', &["qos"]);

impl Name {
    /// The value that the option is last given.
    pub(crate) fn value(self, queue: &BatchQueue) -> Option<&str> {
        self.take(queue).0
    }

    /// That value, and the arguments without the option.
    pub(crate) fn take(self, queue: &BatchQueue) -> (Option<&str>, Vec<String>) {
        let Self(letter, longs) = self;
        let (mut value, mut others, mut words) = (None, Vec::new(), queue.args.iter());
        while let Some(word) = words.next() {
            let attached =
                match word.strip_prefix("--").map(|long| long.split_once('=').ok_or(long)) {
                    Some(Ok((long, value))) => longs.contains(&long).then_some(value),
                    Some(Err(long)) => longs.contains(&long).then_some(""),
                    None => word.strip_prefix('-').and_then(|short| short.strip_prefix(letter)),
                };
            match attached {
                Some("") => value = words.next().map(String::as_str),
                Some(attached) => value = Some(attached.trim()),
                None => others.push(word.clone()),
            }
        }
        (value, others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_found_and_the_last_counts() {
        for spelt in ["--clusters=w", "--clusters w", "--cluster=w", "-M w", "-Mw", "-Me -M w"] {
            let words = format!("--cluster-constraint=x {spelt} --mem=1");
            let queue = BatchQueue {
                args: words.split(' ').map(Into::into).collect(),
                ..BatchQueue::default()
            };
            let rest = ["--cluster-constraint=x", "--mem=1"].map(String::from).into();
            assert_eq!(CLUSTERS.take(&queue), (Some("w"), rest), "{spelt}");
            assert_eq!(ACCOUNT.value(&queue), None);
        }
    }
}
