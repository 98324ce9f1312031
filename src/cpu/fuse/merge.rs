//! Making one nest of two, so that what the first stores stays in registers for the second.

use std::borrow::Cow;

use crate::base::Dims;
use crate::cpu::alike::Alike;
use crate::cpu::schedule::{self, LONGEST_BODY, short_axes};
use crate::cpu::steps::{Touches, distinct};
use crate::loops::{Access, Builder, Nest};

/// Up to this many points, starting a nest is a good part of its cost.
const SMALL: usize = 256;
/// The most buffers of large nests that are merged only because they share one. Each is a stream for the caches.
const MOST_STREAMS: usize = 12;
/// How many ways of unrolling are tried.
const MOST_TRIES: usize = 3;
/// A merged nest may be estimated this much slower than its parts, since those would also pass through the caches.
const MARGIN: f64 = 1.1;

/// The pairs that have been tried. Whether the second is dependent follows from their buffers.
pub(super) type Merges = Alike<2, ()>;

pub(super) fn merge(first: &Nest, second: &Nest, is_dependent: bool, tried: &mut Merges) -> Option<Nest> {
    if !is_dependent && !are_worth_joining(first, second) {
        return None;
    }
    let merge = |[first, second]: &[Nest; 2]| Some((merged(first, second, is_dependent)?, ()));
    tried.get([first.clone(), second.clone()], merge).map(|(nest, ())| nest)
}

fn merged(first: &Nest, second: &Nest, is_dependent: bool) -> Option<Nest> {
    let mut ways = Vec::new();
    for own in unrollings(first) {
        let alike = unrollings(second).into_iter().filter(|other| points(second, other) == points(first, &own));
        ways.extend(alike.map(|other| (own.clone(), other)));
    }
    ways.retain(|(own, other)| is_dependent || (own.is_empty() && other.is_empty()) || points(first, own) == 1);
    ways.sort_by_key(|(own, _)| std::cmp::Reverse(points(first, own)));
    let fits = |(own, other): &&(Dims, Dims)| code_size(first, own) + code_size(second, other) <= LONGEST_BODY;
    let tried = ways.iter().filter(fits).take(MOST_TRIES);
    let merged =
        tried.into_iter().find_map(|(own, other)| over_same_points(&unrolled(first, own), &unrolled(second, other)))?;
    let is_alike = |nest: &Nest| {
        nest.sizes == merged.sizes && nest.reduced == merged.reduced && nest.guarded() == merged.guarded()
    };
    (first.len().max(second.len()) <= SMALL || (is_alike(first) && is_alike(second)) || pays(&merged, first, second))
        .then_some(merged)
}

fn are_worth_joining(first: &Nest, second: &Nest) -> bool {
    let [own, other] = [first, second].map(Touches::reads);
    let all = distinct(own.iter().chain(&other).copied().chain(second.writes()));
    let is_large =
        |access: &Access| access.at.terms().map(|(axis, _)| second.sizes[axis]).product::<usize>() == second.len();
    let shares_large = second.loads().any(|(access, _)| is_large(access) && own.contains(&access.buffer));
    first.len() <= SMALL || (shares_large && all.len() <= MOST_STREAMS)
}

/// The sets of axes to try unrolling: none, each short one, and all of those.
fn unrollings(nest: &Nest) -> Vec<Dims> {
    let short = short_axes(nest);
    let single = short.iter().map(|&axis| Dims::from_slice(&[axis]));
    [Dims::new()].into_iter().chain(single).chain((short.len() > 1).then(|| short.clone())).collect()
}

fn copies(nest: &Nest, unrolled: &[usize]) -> usize {
    unrolled.iter().map(|&axis| nest.sizes[axis]).product()
}

fn points(nest: &Nest, unrolled: &[usize]) -> usize {
    nest.len() / copies(nest, unrolled)
}

fn code_size(nest: &Nest, unrolled: &[usize]) -> usize {
    nest.body.len() * copies(nest, unrolled)
}

fn unrolled<'n>(nest: &'n Nest, axes: &[usize]) -> Cow<'n, Nest> {
    if axes.is_empty() { Cow::Borrowed(nest) } else { Cow::Owned(nest.unrolled(axes)) }
}

/// It fails if the second reads what the first stores at another point, or folds.
fn over_same_points(first: &Nest, second: &Nest) -> Option<Nest> {
    let sizes = finest(&first.sizes, &second.sizes)?;
    let (first_axes, first_reduced) = first.split_into(&sizes)?;
    let (second_axes, second_reduced) = second.split_into(&sizes)?;
    if first_reduced != second_reduced && !first_reduced.is_empty() && !second_reduced.is_empty() {
        return None;
    }
    let builder = Builder::default();
    let mut stores = builder.append(first, &first_axes, &mut |_, _| None);
    let mut is_possible = true;
    let later = builder.append(second, &second_axes, &mut |access, is_shifted| {
        let mut sources = stores.iter().filter(|store| store.access.buffer == access.buffer).peekable();
        sources.peek()?;
        let source = sources.find(|store| store.access == *access && store.fold.is_none() && !is_shifted);
        is_possible &= source.is_some();
        source.map(|store| store.value)
    });
    stores.extend(later);
    let merged = is_possible.then(|| builder.finish(sizes, first_reduced.union(second_reduced), stores))?;
    (merged.guarded().is_empty() || merged.code_size() <= 2 * LONGEST_BODY).then_some(merged)
}

/// The axes that both lists, of as many points, can be split into.
fn finest(first: &[usize], second: &[usize]) -> Option<Dims> {
    let ends = |sizes: &[usize]| Dims::from_iter((0..=sizes.len()).map(|count| sizes[..count].iter().product()));
    let all = distinct(ends(first).into_iter().chain(ends(second)));
    all.windows(2).map(|pair| pair[1].is_multiple_of(pair[0]).then(|| pair[1] / pair[0])).collect()
}

/// One of them may have run in a better order by itself. What the second reads is taken to be needed nowhere else.
fn pays(merged: &Nest, first: &Nest, second: &Nest) -> bool {
    let passed = second.reads();
    let mut hoped = merged.clone();
    hoped.stores.retain(|store| !passed.contains(&store.access.buffer));
    hoped.prune();
    schedule::cycles(&hoped) <= MARGIN * (schedule::cycles(first) + schedule::cycles(second))
}
