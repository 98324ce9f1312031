//! The sources and stages that run on the host, as methods of `Dataset`.

mod batch;
mod cache;
mod combine;
mod host;
mod padding;
mod parallel;
mod prefetch;
mod repeat;
mod select;
mod shuffle;
mod source;
