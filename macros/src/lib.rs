//! The procedural macros of tracewright.
