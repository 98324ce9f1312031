//! Whether two groups have the same structure, and where they first differ.

use smallvec::SmallVec;

use super::path::describe;
use super::{Part, Path, TensorGroup};
use crate::base::{Result, misuse};

/// Checks that two groups agree in everything but their tensors.
pub(crate) fn same_structure<G: TensorGroup>(a: &G, b: &G) -> Result<()> {
    explain(a, b, |_| true)
}

/// Checks that two groups have their tensors in the same places. Static values may differ.
pub(crate) fn same_layout<G: TensorGroup>(a: &G, b: &G) -> Result<()> {
    explain(a, b, |part| part.is_layout())
}

/// [`same_structure`] without the cost of a message.
pub(crate) fn same_statics<G: TensorGroup>(a: &G, b: &G) -> bool {
    first_difference(a, b, |_| true, |_, _, _| ()).is_none()
}

fn explain<G: TensorGroup>(a: &G, b: &G, counts: fn(&Part<'_>) -> bool) -> Result<()> {
    let error = |path: &Path<'_>, a: Part<'_>, b: Part<'_>| {
        misuse!("the groups differ at {}: one has {a} and the other {b}", describe(&path.to_string()))
    };
    first_difference(a, b, counts, error).map_or(Ok(()), Err)
}

/// Lengths and variants come before what they govern, so two visits of one type stay in step up to a difference.
fn first_difference<G: TensorGroup, R>(
    a: &G,
    b: &G,
    counts: fn(&Part<'_>) -> bool,
    report: impl Fn(&Path<'_>, Part<'_>, Part<'_>) -> R,
) -> Option<R> {
    let mut parts = SmallVec::<[Part<'_>; 16]>::new();
    a.__visit(&Path::ROOT, &mut |_, part| parts.extend(Some(part).filter(counts)));
    let (mut parts, mut difference) = (parts.iter(), None);
    b.__visit(&Path::ROOT, &mut |path, part| {
        if difference.is_none() && counts(&part) {
            difference = parts.next().filter(|first| !first.same(&part)).map(|first| report(path, *first, part));
        }
    });
    difference
}
