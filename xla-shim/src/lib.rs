//! A safe interface to the PJRT C API.
