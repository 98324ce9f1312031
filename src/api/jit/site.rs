//! What a `#[trace]` function expands to: a static that holds a cache for each of its instantiations.

use std::any::{TypeId, type_name};
use std::convert::Infallible;
use std::sync::OnceLock;

use super::argument::Argument;
use super::function::Function;
use crate::base::{Error, OrRaise, Result, catch};
use crate::compile::{Stats, report};
use crate::tensor::group::TensorGroup;

/// The state of one `#[trace]` function.
pub struct Site {
    options: SiteOptions,
    first: Link,
}

/// The options of `#[trace]`.
pub struct SiteOptions {
    /// See [`Jit::background`](crate::Jit::background).
    pub background: bool,
    /// See [`Jit::whole`](crate::Jit::whole).
    pub whole: bool,
    /// See [`Jit::cache_limit`](crate::Jit::cache_limit).
    pub cache_limit: Option<usize>,
}

/// A list that only grows, so that finding an instantiation takes no lock.
type Link = OnceLock<Box<Instantiation>>;

struct Instantiation {
    body: TypeId,
    function: Function,
    next: Link,
}

impl Site {
    /// A function that has not been called yet.
    pub const fn new(options: SiteOptions) -> Self {
        Self { options, first: OnceLock::new() }
    }

    /// Calls the function whose body is `body`.
    #[track_caller]
    pub fn call<A: Argument, R: Outcome, F: FnOnce(A::Lent<'_>) -> R>(&self, mut arguments: A, body: F) -> R {
        // A static in a generic function is shared by its instantiations, but a closure's type is not.
        let function = self.instantiation(typeid::of::<F>(), type_name::<F>());
        R::deliver(|| function.call(&mut arguments, |arguments| body(arguments).split()))
    }

    fn instantiation(&self, body: TypeId, closure_name: &str) -> &Function {
        let mut link = &self.first;
        loop {
            let instantiation = link.get_or_init(|| {
                let function = self.options.function(closure_name.trim_end_matches("::{{closure}}"));
                Box::new(Instantiation { body, function, next: OnceLock::new() })
            });
            if instantiation.body == body {
                return &instantiation.function;
            }
            link = &instantiation.next;
        }
    }
}

impl SiteOptions {
    fn function(&self, name: &str) -> Function {
        let function = Function::new(name);
        if self.background {
            function.compile_in_background();
        }
        if self.whole {
            function.keep_whole("a `#[trace(whole)]` function");
        }
        self.cache_limit.into_iter().for_each(|limit| function.set_cache_limit(limit));
        function
    }
}

/// The counts of a `#[trace]` function or method, given as in `stats_of(step)` or `stats_of(Model::forward)`.
///
/// They are zero for anything else, such as a pointer to the function. A `Jit` has [`stats`](crate::Jit::stats).
pub fn stats_of<F>(_function: F) -> Stats {
    let is_it = |(name, _): &(&str, Stats)| *name == type_name::<F>();
    report().functions().find(is_it).map(|(_, stats)| stats).unwrap_or_default()
}

/// What a traced function can return.
#[diagnostic::on_unimplemented(
    message = "a traced function cannot return `{Self}`",
    label = "not a `TensorGroup`, or a `Result` of one",
    note = "the error of a `Result` must implement `From<tracewright::Error>`"
)]
pub trait Outcome {
    type Value: TensorGroup;
    type Failure;

    fn split(self) -> Result<Self::Value, Self::Failure>;

    /// Makes the call, and reports what goes wrong in the way that this type allows.
    #[track_caller]
    fn deliver(call: impl FnOnce() -> Result<Result<Self::Value, Self::Failure>>) -> Self;
}

impl<T: TensorGroup> Outcome for T {
    type Value = T;
    type Failure = Infallible;

    fn split(self) -> Result<T, Infallible> {
        Ok(self)
    }

    fn deliver(call: impl FnOnce() -> Result<Result<T, Infallible>>) -> T {
        let Ok(value) = call().or_raise();
        value
    }
}

impl<T: TensorGroup, E: From<Error>> Outcome for Result<T, E> {
    type Value = T;
    type Failure = E;

    fn split(self) -> Self {
        self
    }

    fn deliver(call: impl FnOnce() -> Result<Self>) -> Self {
        catch(call)??
    }
}
