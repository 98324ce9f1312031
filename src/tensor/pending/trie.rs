//! The series of ops that a thread has recorded in lazy mode, with their common beginnings shared.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::readout::Readout;
use crate::base::{Location, Result, TensorType};
use crate::ir::Op;
use crate::ops::{Ids, Types};
use crate::tensor::bind::AnyOp;

/// Past this many ops, in links and in the graphs of readouts, or this many readouts, a trie is started afresh.
const MOST_OPS: usize = 200_000;
const MOST_READOUTS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LinkId(u32);

#[derive(Default)]
pub(super) struct Trie {
    links: Vec<Link>,
    /// By the link before, and the hash of the op and its operands.
    children: FxHashMap<(Option<LinkId>, u64), SmallVec<[LinkId; 2]>>,
    likely_first: Option<LinkId>,
    ops: usize,
    readouts: usize,
}

/// One op of a series. Values are numbered as a `Builder` does: an input when it is first used, and then the results.
pub(super) struct Link {
    pub op: Op,
    pub args: Ids,
    pub at: Location,
    /// The types of the inputs that it is the first to use.
    pub new_inputs: Types,
    pub results: Types,
    /// How many ops it stands for.
    pub weight: usize,
    /// What has been read of the series that ends here.
    pub readouts: Vec<Readout>,
    /// What followed it the last time.
    likely_next: Option<LinkId>,
}

/// An op as it is being recorded.
pub(super) struct Arrival<'a> {
    pub op: AnyOp<'a>,
    pub args: Ids,
    pub at: Location,
    pub new_inputs: SmallVec<[&'a TensorType; 4]>,
}

impl Trie {
    /// The link for `arrival` after `last`. Only if it is new are the types of its results inferred, from `arg_types`.
    #[inline]
    pub fn follow(
        &mut self,
        last: Option<LinkId>,
        arrival: &Arrival,
        arg_types: impl FnOnce(&Self) -> Types,
    ) -> Result<LinkId> {
        match self.likely_after(last).filter(|&likely| self[likely].is(arrival)) {
            Some(link) => Ok(link),
            None => {
                let link = self.find_or_add(last, arrival, arg_types)?;
                *self.likely_after(last) = Some(link);
                Ok(link)
            }
        }
    }

    /// Gives its position among the link's readouts.
    pub fn add_readout(&mut self, link: LinkId, readout: Readout) -> usize {
        self.ops += readout.op_count();
        self.readouts += 1;
        self[link].readouts.push(readout);
        self[link].readouts.len() - 1
    }

    pub fn is_full(&self) -> bool {
        self.ops > MOST_OPS || self.readouts > MOST_READOUTS
    }

    #[inline]
    fn likely_after(&mut self, last: Option<LinkId>) -> &mut Option<LinkId> {
        match last {
            Some(link) => &mut self[link].likely_next,
            None => &mut self.likely_first,
        }
    }

    fn find_or_add(
        &mut self,
        last: Option<LinkId>,
        arrival: &Arrival,
        arg_types: impl FnOnce(&Self) -> Types,
    ) -> Result<LinkId> {
        let Arrival { op, args, at, new_inputs } = arrival;
        let key = (last, FxBuildHasher.hash_one((op, args, at.line(), new_inputs)));
        if let Some(&link) = self.children.get(&key).into_iter().flatten().find(|&&link| self[link].is(arrival)) {
            return Ok(link);
        }
        let op = op.share();
        let results = op.infer(&crate::ir::refs(&arg_types(self)))?;
        let weight = op.nested().map_or(1, |op| op.bodies.iter().map(|body| body.op_count()).sum()).max(1);
        let new_inputs = new_inputs.iter().copied().cloned().collect();
        let link = LinkId(self.links.len() as u32);
        let args = args.clone();
        self.links.push(Link { op, args, at, new_inputs, results, weight, readouts: Vec::new(), likely_next: None });
        self.children.entry(key).or_default().push(link);
        self.ops += weight;
        Ok(link)
    }
}

impl Link {
    #[inline]
    fn is(&self, Arrival { op, args, at, new_inputs }: &Arrival) -> bool {
        std::ptr::eq(self.at, *at)
            && self.args.iter().eq(args)
            && self.new_inputs.iter().eq(new_inputs.iter().copied())
            && op.is(&self.op)
    }
}

impl Index<LinkId> for Trie {
    type Output = Link;

    #[inline]
    fn index(&self, link: LinkId) -> &Link {
        &self.links[link.0 as usize]
    }
}

impl IndexMut<LinkId> for Trie {
    #[inline]
    fn index_mut(&mut self, link: LinkId) -> &mut Link {
        &mut self.links[link.0 as usize]
    }
}
