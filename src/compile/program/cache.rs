//! Finding the program of a graph that has come before.

use std::sync::{Arc, LazyLock, Mutex};

use super::Program;
use crate::base::{Result, lock};
use crate::compile::Donation;
use crate::ir::{Graph, Recent};

/// A graph's digest, and its donations.
type Key = ([u8; 32], Vec<Donation>);

static SHARED: LazyLock<Mutex<Recent<Key, Arc<Program>>>> = LazyLock::new(Mutex::default);

impl Program {
    /// The program that runs `graph` here. Its first inputs may be overwritten as `donations` allow.
    pub fn cached(graph: &Graph, donations: &[Donation]) -> Result<Arc<Self>> {
        let build = || Self::new(graph, donations).map(Arc::new);
        // Its effects are the user's closures, so only the graph keeps it, and they are dropped with that.
        if graph.has_effects() {
            return graph.derived(donations.to_vec(), build);
        }
        let key = (*graph.digest(), donations.to_vec());
        if let Some(program) = lock(&SHARED).get(&key) {
            return Ok(program.clone());
        }
        let program = build()?;
        let evicted = lock(&SHARED).insert(key, program.clone(), program.graph.op_count());
        // This takes a while, so other threads have been let in first.
        drop(evicted);
        Ok(program)
    }
}
