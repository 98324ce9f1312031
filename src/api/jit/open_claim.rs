//! A claim on a signature, of which it is not yet known whether its trace reads values.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::cache::Claim;
use super::function::Entry;
use super::tree::Tree;

/// The duty to trace a new signature, until its trace first reads. The signature then gets the tree.
#[derive(Default)]
pub(super) struct OpenClaim(Rc<RefCell<Option<ClaimAndTree>>>);

type ClaimAndTree = (Claim<Entry>, Arc<Tree>);

impl OpenClaim {
    pub fn new(claim: Claim<Entry>, tree: Arc<Tree>) -> Self {
        Self(Rc::new(RefCell::new(Some((claim, tree)))))
    }

    pub fn is_open(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn take(&self) -> Option<Claim<Entry>> {
        self.0.take().map(|(claim, _)| claim)
    }

    /// Lets other callers go on before any piece runs: its host calls may wait for them.
    pub fn on_first_read(&self) -> Box<dyn FnOnce()> {
        let open = self.0.clone();
        Box::new(move || open.take().into_iter().for_each(|(claim, tree)| claim.fulfil(Arc::new(Entry::Split(tree)))))
    }
}
