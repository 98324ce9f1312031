//! The loop compiler: what a program for the host runs itself, instead of leaving it to XLA.
//!
//! `partition` gathers that into `Native` nodes. For each, `strands` splits scans, `fuse` turns the ops into nests and library calls, `schedule`
//! says how each nest runs, `band` gathers the steps that can run tile by tile, `plan` gives them memory, `emit` writes
//! their machine code, and `run` runs it.

mod alike;
mod band;
mod buffers;
mod cluster;
mod cost;
mod emit;
mod fuse;
mod order;
mod partition;
mod plan;
mod regroup;
mod run;
mod schedule;
mod steps;
mod strands;
#[cfg(test)]
mod tests;
mod updates;
mod views;

pub(crate) use emit::is_available as can_emit;
pub(crate) use partition::{Overwriter, can_run_all, needs_no_kernels, partition, takes_all};
pub(crate) use plan::{Plan, explain};
