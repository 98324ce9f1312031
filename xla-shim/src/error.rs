//! The crate's error type.

use std::fmt;

/// A `Result` whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, in the plugin's own words where it came from the plugin.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no plugin, and installing one was not allowed.
    NotInstalled,
    /// The plugin could not be installed or loaded.
    Unavailable,
    /// This crate refused an argument before the plugin saw it.
    InvalidArgument,
    /// The plugin ran out of memory.
    OutOfMemory,
    /// The plugin reported any other failure.
    Failed,
}

impl Error {
    /// An error for a [`Handler`](crate::ffi::Handler) to return.
    pub fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<Box<str>>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn unavailable(message: impl Into<Box<str>>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
