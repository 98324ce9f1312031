//! Explains why a function was traced again, and warns once about each habit that has made tracing slow.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::argument::Parts;
use crate::tensor::group::{Kept, Part, Path};

/// How many earlier signatures a new one is compared with.
const REMEMBERED: usize = 8;

/// Retraces earn a warning once they have taken this long, and at least one part in so many of the time since the first.
const SLOW_RETRACES: Duration = Duration::from_secs(1);
const RETRACED_SHARE: u32 = 10;

/// Fewer retraces are no habit, however slow each is.
const LEAST_RETRACES: usize = 4;

/// One trace that takes this long, with its compile, earns a warning.
const SLOW_TRACE: Duration = Duration::from_secs(3);

/// How many changes an explanation lists.
const LISTED: usize = 4;

/// What a function remembers of its latest traces.
#[derive(Default)]
pub(super) struct History {
    latest: VecDeque<Description>,
    signatures: usize,
    /// Why the latest trace was not like an earlier one, and the remedy.
    last_change: Option<(String, &'static str)>,
    /// When the first call that was charged ended.
    first_call: Option<Instant>,
    retraces: usize,
    retrace_time: Duration,
    warned_of_retraces: bool,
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

impl History {
    /// How many have been traced.
    pub fn signatures(&self) -> usize {
        self.signatures
    }

    /// Adds a successful trace, and gives the reason for it.
    pub fn add(&mut self, function: &str, signature: Description) -> String {
        let closest = self.latest.iter().map(|earlier| signature.changes_from(earlier)).min_by_key(Vec::len);
        self.last_change =
            closest.map(|changes| (explain(&changes), remedy(changes.first().map(|change| change.after.kind))));
        self.signatures += 1;
        self.latest.truncate(REMEMBERED - 1);
        self.latest.push_front(signature);
        match &self.last_change {
            Some((why, _)) => format!("retraced `{function}`: {why}"),
            None => format!("traced `{function}` for its first call"),
        }
    }

    /// Notes what the latest trace and its compiles `cost`. Gives the warnings that are due, to be logged with no lock held.
    pub fn charge(&mut self, function: &str, cost: Duration, now: Instant) -> Vec<String> {
        let mut warnings = Vec::new();
        if cost >= SLOW_TRACE && !std::mem::replace(&mut self.warned_of_size, true) {
            warnings.push(format!(
                "`{function}` took {cost:.1?} to trace and compile\n  help: a Rust loop is unrolled when it is traced; \
                 write a long one with `scan` or `while_loop`, or trace only its body"
            ));
        }
        let Some(first_call) = self.first_call else {
            self.first_call = Some(now);
            return warnings;
        };
        self.retraces += 1;
        self.retrace_time += cost;
        let Self { retraces, retrace_time, .. } = *self;
        if let Some((why, remedy)) = &self.last_change
            && retraces >= LEAST_RETRACES
            && retrace_time >= SLOW_RETRACES.max((now - first_call) / RETRACED_SHARE)
            && !std::mem::replace(&mut self.warned_of_retraces, true)
        {
            warnings.push(format!(
                "`{function}` has spent {retrace_time:.1?} on {retraces} retraces, last because {why}\n  help: {remedy}"
            ));
        }
        warnings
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
        Some(Kind::Tensor) => {
            "each shape is compiled anew; pad to a few fixed sizes, as `bucketed` does, or batch with `batch_exact`"
        }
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
        if self.0.len() == earlier.0.len() && self.0.iter().zip(&earlier.0).all(|(own, other)| own.0 == other.0) {
            let pairs =
                self.0.iter().zip(&earlier.0).map(|((path, after), (_, before))| Change { path, before, after });
            return pairs.filter(|change| !change.before.same(change.after)).collect();
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::jit::Owned;

    /// The warnings for traces that each cost so many milliseconds, and come so many apart.
    fn warnings(traces: u32, cost: u64, interval: u64) -> Vec<String> {
        let mut history = History::default();
        let start = Instant::now();
        let trace = |number: u32| {
            history.add("f", Description::of(&Owned(number)));
            history.charge("f", Duration::from_millis(cost), start + Duration::from_millis(interval) * number)
        };
        (0..traces).flat_map(trace).collect()
    }

    #[test]
    fn retraces_are_warned_of_by_what_they_cost() {
        assert_eq!(warnings(900, 1, 1), [""; 0]);
        assert_eq!(warnings(500, 50, 1_000), [""; 0]);
        assert_eq!(warnings(3, 900, 900), [""; 0]);
        let [warning] = &warnings(500, 50, 60)[..] else { panic!("one warning is due") };
        assert!(warning.starts_with("`f` has spent 1.0s on 20 retraces, last because the argument: 19 became 20"));
    }

    #[test]
    fn a_large_trace_is_warned_of_only_if_it_was_slow() {
        assert_eq!(warnings(1, 900, 0), [""; 0]);
        let [warning] = &warnings(2, 4_000, 4_000)[..] else { panic!("one warning is due") };
        assert!(warning.starts_with("`f` took 4.0s to trace and compile") && warning.contains("`scan`"));
    }
}
