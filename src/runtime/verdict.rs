//! Whether the checks of a program that runs in the background have passed.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::Data;
use crate::base::{Array, Result};

/// The most unread verdicts that a value carries. A chain of calls that nothing reads waits for the oldest.
const OUTSTANDING: usize = 8;

type Judge = dyn Fn(&Array) -> Result<()> + Send + Sync;

/// A program's status, which may not have been computed yet, and what it means.
pub(crate) struct Verdict {
    status: Data,
    judge: Box<Judge>,
    outcome: OnceCell<Result<()>>,
}

impl Verdict {
    fn wait(&self) -> Result<()> {
        self.outcome.get_or_init(|| (self.judge)(&self.status.to_host()?)).clone()
    }

    fn has_passed(&self) -> bool {
        self.outcome.get().is_some_and(Result::is_ok)
    }
}

/// The verdicts on the programs that a value comes from, oldest first. It can be read only once all have passed.
#[derive(Clone, Default)]
pub(crate) struct Verdicts(Vec<Arc<Verdict>>);

impl Verdicts {
    /// Those of all the `inputs` of a program that are still open, or have failed.
    pub fn inherited<'a>(inputs: impl Iterator<Item = &'a Data>) -> Self {
        let mut open: Vec<Arc<Verdict>> = Vec::new();
        for verdict in inputs.filter_map(Data::verdicts).flat_map(|verdicts| &verdicts.0) {
            if !verdict.has_passed() && !open.iter().any(|other| Arc::ptr_eq(other, verdict)) {
                open.push(verdict.clone());
            }
        }
        let oldest: Vec<Arc<Verdict>> = open.drain(..open.len().saturating_sub(OUTSTANDING)).collect();
        Self(oldest.into_iter().find(|verdict| verdict.wait().is_err()).map_or(open, |failed| vec![failed]))
    }

    pub fn push(&mut self, status: Data, judge: impl Fn(&Array) -> Result<()> + Send + Sync + 'static) {
        self.0.push(Arc::new(Verdict { status, judge: Box::new(judge), outcome: OnceCell::new() }));
    }

    pub fn wait(&self) -> Result<()> {
        self.0.iter().try_for_each(|verdict| verdict.wait())
    }
}
