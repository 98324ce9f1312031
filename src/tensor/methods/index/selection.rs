//! Subscripts resolved against a shape: a strided window, a reshape, and then at most one gather.

use std::ops::Bound;

use smallvec::SmallVec;

use super::bounds::{self, OutOfRange};
use super::subscript::{Item, Items, Span, boundary};
use crate::base::{DType, Dims, shape};
use crate::raw;
use crate::tensor::Tensor;
use crate::tensor::methods::arrange::broadcast_all;
use crate::tensor::methods::check::{self, Kind, refuse, require, wrapped};
use crate::tensor::methods::unique::coordinates;

pub(super) struct Selection {
    /// One for each axis of the tensor.
    pub windows: SmallVec<[Window; 4]>,
    /// The windows' shape, less the axes that integers drop, and with the new axes.
    pub view: Dims,
    pub picks: Option<Picks>,
}

/// `len` entries of an axis, `step` apart, of which `first` is the lowest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Window {
    pub first: usize,
    pub len: usize,
    pub step: usize,
    pub reversed: bool,
}

/// What the index tensors choose from the view.
pub(super) struct Picks {
    /// The tensors' common shape, then an axis with one coordinate for each.
    pub indices: Tensor,
    /// The view's axes, with the picked ones first.
    pub order: Dims,
    /// From the gather's axes, the indices' first, to the result's.
    pub arrangement: Dims,
    /// The shape of the result.
    pub shape: Dims,
}

impl Selection {
    #[track_caller]
    pub fn new(op: &str, x: &Tensor, items: Items, out_of_range: OutOfRange) -> Self {
        let mut selection = Self { windows: SmallVec::new(), view: Dims::new(), picks: None };
        let together = picks_are_adjacent(&items);
        // Each index tensor, with its axis in the view and in `x`.
        let mut picked = Vec::new();
        for item in spell_out(op, x, items) {
            let axis = selection.windows.len();
            let size = x.shape().get(axis).copied().unwrap_or(0);
            let window = match item {
                Item::NewAxis | Item::Ellipsis => {
                    selection.view.push(1);
                    continue;
                }
                Item::At(index) => {
                    selection.windows.push(Window { first: position(op, x, axis, index), ..Window::whole(1) });
                    continue;
                }
                Item::Span(span) => Window::checked(op, x, axis, span),
                Item::List(list) if out_of_range != OutOfRange::Fail => {
                    let narrowed = |index: i128| index.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                    picked.push((
                        Tensor::from(Vec::from_iter(list.into_iter().map(narrowed))),
                        selection.view.len(),
                        axis,
                    ));
                    Window::whole(size)
                }
                Item::List(list) => {
                    let mut positions = Vec::with_capacity(list.len());
                    for index in list {
                        positions.push(position(op, x, axis, index) as i64);
                    }
                    picked.push((Tensor::from(positions), selection.view.len(), axis));
                    Window::whole(size)
                }
                Item::Tensor(mut indices) => {
                    Kind::Integer.expect(op, &indices);
                    if out_of_range == OutOfRange::Fail {
                        indices = bounds::checked_indices(op, x, axis, &indices);
                    }
                    picked.push((indices, selection.view.len(), axis));
                    Window::whole(size)
                }
            };
            selection.view.push(window.len);
            selection.windows.push(window);
        }
        check::limits(op, x.dtype(), &selection.view);
        if !picked.is_empty() {
            let picks = Picks::new(op, x, &selection.view, &picked, together);
            for &(.., axis) in picked.iter().filter(|_| out_of_range != OutOfRange::Drop) {
                expect_entries(op, x, axis, &picks.shape);
            }
            selection.picks = Some(picks);
        }
        selection
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        self.picks.as_ref().map_or(&self.view, |picks| &picks.shape)
    }

    #[track_caller]
    pub fn read(&self, x: &Tensor) -> Tensor {
        let view = cut(x, &self.windows).reshaped(&self.view);
        match &self.picks {
            None => view,
            Some(picks) if picks.shape.contains(&0) || view.size() == 0 => Tensor::zeros(&picks.shape[..], x.dtype()),
            Some(picks) => raw::gather(&view.permuted(&picks.order), &picks.indices, 0).permuted(&picks.arrangement),
        }
    }
}

/// The part of `x` inside a window on each axis.
#[track_caller]
pub(super) fn cut(x: &Tensor, windows: &[Window]) -> Tensor {
    let each = |part: fn(&Window) -> usize| windows.iter().map(part).collect::<Dims>();
    let reversed: Dims = (0..windows.len()).filter(|&axis| windows[axis].reversed).collect();
    if each(|window| window.len)[..] == *x.shape() {
        return x.flip(&reversed[..]);
    }
    let limits = each(|window| window.first + (window.len * window.step).saturating_sub(window.step - 1));
    raw::slice(x, &each(|window| window.first), &limits, &each(|window| window.step)).flip(&reversed[..])
}

impl Window {
    pub fn whole(size: usize) -> Self {
        Self { first: 0, len: size, step: 1, reversed: false }
    }

    #[track_caller]
    fn checked(op: &str, x: &Tensor, axis: usize, span: Span) -> Self {
        require!(span.step != 0, "{op}: the step for axis {axis} of {} is 0", x.ty(); "use a positive or negative step");
        let size = x.shape()[axis];
        let Some((low, high)) = extent(span, size) else {
            refuse!("{op}: the range {span} is out of range for axis {axis} of {}", x.ty(); "keep its ends within the size, {size}");
        };
        require!(
            low <= high, "{op}: the range {span} runs against its step on axis {axis} of {}", x.ty();
            "exchange its ends; only a negative `Step` runs downward"
        );
        let step = span.step.unsigned_abs();
        let len = (high - low).div_ceil(step);
        let first = if span.step < 0 && len > 0 { high - 1 - (len - 1) * step } else { low };
        Self { first, len, step: if len > 1 { step } else { 1 }, reversed: span.step < 0 && len > 1 }
    }
}

/// The entries `low..high` that a span passes over, if both of its ends are in range.
fn extent(span: Span, size: usize) -> Option<(usize, usize)> {
    let before = |index| boundary(index, size);
    let after = |index| Some(wrapped(index, size)? + 1);
    Some(if span.step > 0 {
        let high = match span.end {
            Bound::Included(end) => after(end)?,
            Bound::Excluded(end) => before(end)?,
            Bound::Unbounded => size,
        };
        (span.start.map_or(Some(0), before)?, high)
    } else {
        let low = match span.end {
            Bound::Included(end) => wrapped(end, size)?,
            Bound::Excluded(end) => after(end)?,
            Bound::Unbounded => 0,
        };
        (low, span.start.map_or(Some(size), after)?)
    })
}

impl Picks {
    #[track_caller]
    fn new(op: &str, x: &Tensor, view: &[usize], picked: &[(Tensor, usize, usize)], together: bool) -> Self {
        let mut columns = broadcast_all(op, &picked.iter().map(|(indices, ..)| indices).collect::<Vec<_>>());
        if columns.iter().any(|column| column.dtype() != columns[0].dtype()) {
            for column in &mut columns {
                *column = bounds::as_i64(column);
            }
        }
        let axes: Dims = picked.iter().map(|&(_, axis, _)| axis).collect();
        let rest = shape::others(view.len(), &axes);
        let gathered = shape::join(&[columns[0].shape(), &shape::pick(view, &rest)]);
        check::limits(op, x.dtype(), &gathered);
        let added = columns[0].rank();
        let before = if together { axes[0] } else { 0 };
        let arrangement: Dims = (added..added + before).chain(0..added).chain(added + before..gathered.len()).collect();
        let shape = shape::pick(&gathered, &arrangement);
        Self { indices: Tensor::stack(columns, -1), order: shape::join(&[&axes, &rest]), arrangement, shape }
    }

    /// For each pick from `view`, whether all its coordinates are in range.
    #[track_caller]
    pub fn in_range(&self, view: &[usize]) -> Tensor {
        let count = self.indices.dim(-1);
        let sizes = Tensor::from(Vec::from_iter(self.order[..count].iter().map(|&axis| view[axis] as i64)));
        let indices = bounds::as_i64(&self.indices);
        (indices.ge(-&sizes) & indices.lt(&sizes)).all(-1)
    }

    /// `mask`, which has an entry for each pick, repeated along the axes that are gathered whole.
    #[track_caller]
    pub fn spread(&self, mask: &Tensor) -> Tensor {
        let gathered = shape::pick(&self.shape, &shape::invert(&self.arrangement));
        raw::broadcast(mask, &gathered, &(0..mask.rank()).collect::<Dims>())
    }
}

/// NumPy's rule: the axes that index tensors make stand where those tensors do, unless a range or new axis parts them
/// from each other or from an integer. Then they come first.
fn picks_are_adjacent(items: &[Item]) -> bool {
    let picks = |item: &&Item| matches!(item, Item::At(_) | Item::List(_) | Item::Tensor(_));
    items.iter().skip_while(|item| !picks(item)).take_while(picks).count() == items.iter().filter(picks).count()
}

/// The items with masks turned into coordinates, and a whole range for each axis that is not named.
#[track_caller]
fn spell_out(op: &str, x: &Tensor, mut items: Items) -> Items {
    let named: usize = items.iter().map(axes_named).sum();
    require!(named <= x.rank(), "{op}: {named} indices are too many for {}", x.ty(); "index at most {} axes", x.rank());
    match items.iter().filter(|item| matches!(item, Item::Ellipsis)).count() {
        0 => items.push(Item::Ellipsis),
        1 => {}
        _ => refuse!("{op}: an index of {} has more than one Ellipsis", x.ty(); "write `..` for each whole axis"),
    }
    let mut spelled = Items::new();
    for item in items {
        match item {
            Item::Ellipsis => spelled.extend(std::iter::repeat_n(Item::ALL, x.rank() - named)),
            Item::Tensor(mask) if mask.dtype() == DType::Bool => {
                expect_mask(op, x, spelled.iter().map(axes_named).sum(), &mask);
                let alternative = "keep the shape fixed with `mask.select(a, b)`, and sum or average under the mask";
                spelled.extend(coordinates(op, &mask, alternative).into_iter().map(Item::Tensor));
            }
            other => spelled.push(other),
        }
    }
    spelled
}

fn axes_named(item: &Item) -> usize {
    match item {
        Item::NewAxis | Item::Ellipsis => 0,
        Item::Tensor(mask) if mask.dtype() == DType::Bool => mask.rank(),
        _ => 1,
    }
}

#[track_caller]
fn position(op: &str, x: &Tensor, axis: usize, index: i128) -> usize {
    let size = x.shape()[axis];
    let Some(position) = wrapped(index, size) else {
        refuse!("{op}: index {index} is out of range for axis {axis} of {}", x.ty(); "use an index in -{size}..{size}");
    };
    position
}

#[track_caller]
pub(super) fn expect_mask(op: &str, x: &Tensor, axis: usize, mask: &Tensor) {
    require!(
        mask.rank() > 0 && x.shape()[axis..].starts_with(mask.shape()),
        "{op}: the mask {} does not match {} from axis {axis}", mask.ty(), x.ty();
        "a mask needs at least one axis, and the sizes of the axes that it covers"
    );
}

/// Refuses indices into an empty axis, unless the `result` is empty too.
#[track_caller]
pub(super) fn expect_entries(op: &str, x: &Tensor, axis: usize, result: &[usize]) {
    require!(
        x.shape()[axis] > 0 || result.contains(&0), "{op}: axis {axis} of {} is empty, so no index is in range", x.ty();
        "check the size first"
    );
}
