//! SIGINT, SIGTERM and SIGHUP, put off until the program is ended and the measurements are saved.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::flag;

struct Flags {
    /// The last signal that came, or 0.
    noted: Arc<AtomicUsize>,
    /// Whether a signal has its usual effect.
    exposed: Arc<AtomicBool>,
}

static FLAGS: LazyLock<Flags> = LazyLock::new(|| {
    let flags = Flags { noted: Arc::default(), exposed: Arc::new(true.into()) };
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        if signal == libc::SIGHUP && ecost_os::signal::is_ignored(signal) {
            continue;
        }
        // If a handler cannot be set, the signal ends ecost and the keeper still cleans up.
        let _ = flag::register_conditional_default(signal, Arc::clone(&flags.exposed));
        let _ = flag::register_usize(signal, Arc::clone(&flags.noted), signal as usize);
    }
    flags
});

/// While this lives, SIGINT, SIGTERM and SIGHUP are only noted, for [`interruption`] to tell.
pub(crate) struct SignalGuard {
    was_exposed: bool,
}

impl SignalGuard {
    pub(crate) fn raise() -> Self {
        Self { was_exposed: FLAGS.exposed.swap(false, Ordering::SeqCst) }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        FLAGS.exposed.fetch_or(self.was_exposed, Ordering::SeqCst);
    }
}

/// The signal that has asked ecost to stop, if any.
pub(crate) fn interruption() -> Option<i32> {
    Some(FLAGS.noted.load(Ordering::SeqCst) as i32).filter(|signal| *signal != 0)
}
