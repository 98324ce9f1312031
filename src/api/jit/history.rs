//! Explains why a function was traced again, and warns once about the habits that make tracing slow.

use std::collections::VecDeque;
use std::fmt;

use rustc_hash::FxHashMap;

use super::argument::Parts;
use crate::compile::{guard, log};
use crate::tensor::group::{Kept, Part, Path};

/// How many earlier signatures a new one is compared with.
const REMEMBERED: usize = 8;

/// How many traces of one function earn a warning.
const MANY_TRACES: usize = 16;

/// How many ops in one graph earn a warning.
const MANY_OPS: usize = 10_000;

/// How many changes an explanation lists.
const LISTED: usize = 4;

/// What a function remembers of its latest traces.
#[derive(Default)]
pub(super) struct History {
    latest: VecDeque<Description>,
    outermost_traces: usize,
    warned_of_size: bool,
}

/// A signature in words: each part's path, and what was there.
pub(super) struct Description(Vec<(String, Fact)>);

struct Fact {
    kind: Kind,
    text: String,
    /// Kept because its text, if it has any, need not show a change.
    opaque: Option<Kept>,
}

#[derive(Clone, Copy)]
enum Kind {
    Tensor,
    Layout,
    Number,
    Function,
    OtherStatic,
}

struct Change<'a> {
    path: &'a str,
    before: &'a Fact,
    after: &'a Fact,
}

/// What to log about a trace. It is a value so that subscribers run with no lock held.
pub(super) struct Notes {
    reason: String,
    warnings: Vec<String>,
}

impl History {
    /// Adds a successful trace. One that is not `outermost` was asked for by another traced function, which may well
    /// call this one with many signatures, and does so only while it is traced itself.
    pub fn add(&mut self, function: &str, signature: Description, ops: usize, outermost: bool) -> Notes {
        let closest = self.latest.iter().map(|earlier| signature.changes_from(earlier)).min_by_key(Vec::len);
        let why = closest.as_deref().map(explain);
        let mut warnings = Vec::new();
        self.outermost_traces += usize::from(outermost);
        if let (Some(why), Some(changes)) = (&why, &closest)
            && outermost
            && self.outermost_traces == MANY_TRACES
        {
            let remedy = remedy(changes.first().map(|change| change.after.kind));
            warnings.push(format!(
                "`{function}` has been traced {MANY_TRACES} times, last because {why}\n  help: {remedy}"
            ));
        }
        if ops > MANY_OPS && !std::mem::replace(&mut self.warned_of_size, true) {
            warnings.push(format!(
                "`{function}` traced to {ops} ops, which XLA will be slow to compile\n  help: a Rust loop is unrolled \
                 when it is traced; write it with `scan` or `while_loop`, or trace only its body"
            ));
        }
        self.latest.truncate(REMEMBERED - 1);
        self.latest.push_front(signature);
        let reason = match why {
            Some(why) => format!("retraced `{function}`: {why}"),
            None => format!("traced `{function}` for its first call"),
        };
        Notes { reason, warnings }
    }
}

impl Notes {
    pub fn log(self) {
        log!(Info, "{}", self.reason);
        self.warnings.iter().for_each(|warning| log!(Warn, "{warning}"));
        guard::note_trace(self.reason);
    }
}

fn explain(changes: &[Change<'_>]) -> String {
    if changes.is_empty() {
        return "its signature was traced before, but was not kept".into();
    }
    let mut listed: Vec<_> = changes.iter().take(LISTED).map(Change::to_string).collect();
    if changes.len() > LISTED {
        listed.push(format!("and {} more", changes.len() - LISTED));
    }
    listed.join("; ")
}

fn remedy(changed: Option<Kind>) -> &'static str {
    match changed {
        Some(Kind::Tensor) => "each shape is compiled anew; pad to a few fixed sizes, or batch with `batch_exact`",
        Some(Kind::Layout) => "each length and variant is traced anew; stack a list into one tensor of a fixed size",
        Some(Kind::Number) => "a Rust number is part of the cache key; pass one that varies as a rank-0 tensor",
        Some(Kind::Function) => "each call of `jit` makes a new function; make it once and pass clones of it",
        Some(Kind::OtherStatic) => "static values are part of the cache key; keep those that vary out of the arguments",
        None => {
            "raise `cache_limit`; a closure that captures a traced value is never kept, so pass that as an argument"
        }
    }
}

impl Description {
    pub fn of(arguments: &dyn Parts) -> Self {
        let mut facts = Vec::new();
        arguments.visit(&Path::ROOT, &mut |path, part| facts.push((path.to_string(), Fact::of(part))));
        Self(facts)
    }

    /// Compares the facts that both have. What only one has follows from a length, variant or key that both have.
    fn changes_from<'a>(&'a self, earlier: &'a Self) -> Vec<Change<'a>> {
        // One path can have several facts, such as `Some` and then a tensor.
        let mut by_path = FxHashMap::<&str, VecDeque<&Fact>>::default();
        earlier.0.iter().for_each(|(path, fact)| by_path.entry(path).or_default().push_back(fact));
        let change = |(path, after): &'a (String, Fact)| {
            let before = by_path.get_mut(path.as_str())?.pop_front()?;
            (!before.same(after)).then_some(Change { path, before, after })
        };
        self.0.iter().filter_map(change).collect()
    }
}

impl Fact {
    fn of(part: Part<'_>) -> Self {
        let kind = match part {
            Part::Tensor(_) => Kind::Tensor,
            Part::Length(_) | Part::Variant(_) | Part::Key(_) => Kind::Layout,
            Part::Signed(_) | Part::Unsigned(_) | Part::Single(_) | Part::Double(_) => Kind::Number,
            Part::Function(_) => Kind::Function,
            Part::Bool(_) | Part::Char(_) | Part::Text(_) | Part::DType(_) | Part::Opaque(_) => Kind::OtherStatic,
        };
        let opaque = if let Part::Opaque(value) = part { Some(value.keep()) } else { None };
        Self { kind, text: part.to_string(), opaque }
    }

    fn same(&self, other: &Self) -> bool {
        match (&self.opaque, &other.opaque) {
            (Some(a), Some(b)) => a.get().same(b.get()),
            _ => self.text == other.text,
        }
    }
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path {
            "" => write!(f, "the argument: ")?,
            path => write!(f, "argument `{path}`: ")?,
        }
        match (&self.before.text, &self.after.text) {
            (before, after) if before == after => write!(f, "{before} changed"),
            (before, after) => write!(f, "{before} became {after}"),
        }
    }
}
