//! Before and after, for each pass.
