//! faer shares work through rayon. It gets a pool of its own, so that the program's global one keeps its settings.

use std::sync::OnceLock;

use faer::Par;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Outcome;

/// Runs `work` on so many `threads` if that `pays`, and otherwise on this one.
pub(super) fn on_threads(threads: usize, pays: bool, work: &mut (dyn FnMut(Par) -> Outcome + Send)) -> Outcome {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    let start =
        || ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("faer-{index}")).build().ok();
    match (pays && threads > 1).then(|| POOL.get_or_init(start)) {
        Some(Some(pool)) => pool.install(|| work(Par::rayon(threads))),
        _ => work(Par::Seq),
    }
}
