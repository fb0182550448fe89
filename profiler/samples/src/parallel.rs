//! Scoped threads, so that none is left beside a timed run.

use std::thread;

/// How many threads to use at once.
pub(crate) fn threads() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(8))
}

/// Applies `work` to each item, several at once, and keeps the order.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let (work, mut results) = (&work, Vec::new());
    for batch in items.chunks(threads()) {
        thread::scope(|scope| {
            let spawn = |item| thread::Builder::new().spawn_scoped(scope, move || work(item));
            let others: Vec<_> = batch[1..].iter().map(|item| (item, spawn(item))).collect();
            results.push(work(&batch[0]));
            results.extend(others.into_iter().map(|(item, spawned)| match spawned {
                Ok(other) => other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                // Login nodes limit a user's threads.
                Err(_) => work(item),
            }));
        });
    }
    results
}
