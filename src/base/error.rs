//! The error type, and the two ways it travels: returned, or raised as a panic that `catch` turns back.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};

/// A place in the user's source.
pub(crate) type Location = &'static panic::Location<'static>;

/// A `Result` whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what to do about it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    help: Option<String>,
    is_of_whole_source: bool,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes, axes, dtypes, devices or arguments that an op cannot take.
    Misuse,
    /// Something that tracing cannot do, such as reading a traced value or using it after its trace.
    Trace,
    /// The XLA plugin could not be found, installed or loaded.
    Plugin,
    /// A program could not be compiled.
    Compile,
    /// A program, a host callback or a worker failed while running.
    Execution,
    /// There was not enough memory.
    OutOfMemory,
    /// A file could not be read or written.
    Io,
    /// A file or record does not hold what it should.
    Data,
    /// A setting has a value that cannot be used.
    Config,
}

impl Error {
    pub(crate) fn out_of_memory(bytes: usize) -> Self {
        Self::new(ErrorKind::OutOfMemory, format!("out of memory: cannot allocate {bytes} bytes"))
    }

    /// An error of your own, to return from a closure such as the one that `try_map_host` takes.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            location: None,
            help: None,
            is_of_whole_source: false,
        }))
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the place and the remedy.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// Adds the remedy.
    pub(crate) fn help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Marks the failure of one element of a dataset as one that casts doubt on all of them, so that it cannot be skipped.
    #[cfg_attr(not(feature = "csv"), allow(dead_code))]
    pub(crate) fn of_whole_source(mut self) -> Self {
        self.0.is_of_whole_source = true;
        self
    }

    pub(crate) fn is_of_whole_source(&self) -> bool {
        self.0.is_of_whole_source
    }

    /// Adds the user's line, unless a nearer one is already known.
    pub(crate) fn at(mut self, location: Location) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    /// Puts `context` and a colon before the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(location) = self.0.location {
            write!(f, "\n  at {location}")?;
        }
        if let Some(help) = &self.0.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

/// The same text as `Display`, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

/// An [`ErrorKind::Misuse`] error with a formatted message.
macro_rules! misuse {
    ($($message:tt)*) => {
        $crate::base::Error::new($crate::base::ErrorKind::Misuse, format_args!($($message)*))
    };
}
pub(crate) use misuse;

/// Returns a misuse error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::base::misuse!($($message)*));
        }
    };
}
pub(crate) use ensure;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `f`, and returns as an [`Error`] what tracewright would otherwise panic with: misuse of shapes or dtypes, and
/// plugin, compile and memory failures. Nothing is printed. Other panics pass through.
///
/// This works by unwinding, so it catches nothing in a build with `panic = "abort"`.
///
/// ```
/// use tracewright::prelude::*;
///
/// let x = Tensor::zeros([2, 3], DType::F32);
/// let error = catch(|| x.matmul(&x)).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Misuse);
/// ```
pub fn catch<R>(f: impl FnOnce() -> R) -> Result<R> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(f));
    CATCHING.set(outer);
    outcome.map_err(|payload| *payload.downcast::<Error>().unwrap_or_else(|other| panic::resume_unwind(other)))
}

/// Panics with `error` at the caller's line, or unwinds silently to the enclosing [`catch`].
#[cold]
#[track_caller]
pub(crate) fn raise(error: Error) -> ! {
    let error = error.at(panic::Location::caller());
    if CATCHING.get() {
        panic::resume_unwind(Box::new(error));
    }
    panic!("{error}");
}

/// `unwrap`, through [`raise`].
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T> {
    #[inline]
    #[track_caller]
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => raise(error),
        }
    }
}

/// The message of a caught panic.
pub(crate) fn panic_text(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().map(ToString::to_string);
    text.or_else(|| payload.downcast_ref::<String>().cloned())
        .or_else(|| payload.downcast_ref::<Error>().map(ToString::to_string))
        .unwrap_or_else(|| "a value that is not text".into())
}
