//! Tests against the real CPU plugin, as one binary.

mod compiling;
mod host_calls;
mod installing;
mod process;
mod running;
mod support;
