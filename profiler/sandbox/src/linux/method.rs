//! The ways to isolate a trial.

use serde::{Deserialize, Serialize};

/// What keeps a trial from the user's files. All but the first run it in a mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Method {
    Overlay,
    ReadOnlyMounts,
    Landlock,
    Seccomp,
}

impl Method {
    pub(super) const BEST_FIRST: [Self; 4] =
        [Self::Overlay, Self::ReadOnlyMounts, Self::Landlock, Self::Seccomp];

    pub(super) fn has_namespace(self) -> bool {
        matches!(self, Self::Overlay | Self::ReadOnlyMounts)
    }
}
