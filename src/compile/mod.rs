//! The pipeline from a graph to an executable, its caches, and the counters and log that show them at work.

mod disk;
mod executables;
pub(crate) mod guard;
pub(crate) mod log;
mod stats;

pub(crate) use executables::Compiled;
pub use guard::assert_no_compiles;
pub(crate) use log::log;
pub(crate) use stats::{Counters, Event};
pub use stats::{Report, Stats, report, stats};
