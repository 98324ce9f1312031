//! Runs of arithmetic whose values stay in registers. Each link is applied to several vectors before the next is looked
//! at, so the cost of interpreting it is shared, and slow links overlap with the others and with memory.

use std::ops::Range;

use crate::kernels::math;
use crate::kernels::number::{Float, Number};
use crate::kernels::vector::{Vector, unrolled};

/// What `RowBuilder::arithmetic` computes, from two operands up to `Div` and from one after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Sqrt,
    Rsqrt,
    Relu,
}

/// What a link does to the running value, which is the left operand unless the name says otherwise.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Load,
    Store,
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    DivInto,
    Square,
    Neg,
    Abs,
    Sqrt,
    Rsqrt,
    Relu,
}

impl Arithmetic {
    /// The actions for a running value that is the first operand, and for one that is the last.
    pub(super) fn actions(self) -> [Action; 2] {
        match self {
            Self::Add => [Action::Add; 2],
            Self::Sub => [Action::Sub, Action::SubFrom],
            Self::Mul => [Action::Mul; 2],
            Self::Div => [Action::Div, Action::DivInto],
            Self::Neg => [Action::Neg; 2],
            Self::Abs => [Action::Abs; 2],
            Self::Sqrt => [Action::Sqrt; 2],
            Self::Rsqrt => [Action::Rsqrt; 2],
            Self::Relu => [Action::Relu; 2],
        }
    }
}

/// An action, and the rows that it reads or writes, which are `stride` elements apart.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub action: Action,
    /// Whether a row is one value for all columns.
    pub repeats: bool,
    pub start: *mut u8,
    pub stride: usize,
}

/// # Safety
/// The CPU must have `V`'s instructions, all links must be valid for the size, and nothing else may use what they store.
pub(super) unsafe fn run<V: Vector<Element: Float>>(links: &[Link], [rows, columns]: [usize; 2]) {
    let is_flat = links.iter().all(|link| link.stride == if link.repeats { 0 } else { columns });
    let [rows, columns] = if is_flat { [1, rows * columns] } else { [rows, columns] };
    let [in_eights, in_fours] = [8, 4].map(|vectors| columns - columns % (vectors * V::LANES));
    // SAFETY: the caller's promise, and these rectangles make up the whole.
    unsafe {
        cover::<V, 8, 8>(links, 0..rows, 0..in_eights);
        cover::<V, 4, 4>(links, 0..rows, in_eights..in_fours);
        cover::<V, 4, 1>(links, 0..rows / 4 * 4, in_fours..columns);
        cover::<V, 1, 1>(links, rows / 4 * 4..rows, in_fours..columns);
    }
}

/// Covers a rectangle with strips of `VECTORS` vectors, `ACROSS` to a row. If that is 1, they may be partly filled.
#[inline(always)]
unsafe fn cover<V: Vector<Element: Float>, const VECTORS: usize, const ACROSS: usize>(
    links: &[Link],
    rows: Range<usize>,
    columns: Range<usize>,
) {
    if rows.is_empty() || columns.is_empty() {
        return;
    }
    // SAFETY: the caller's promise, and a whole number of strips makes up the rectangle.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for row in rows.step_by(VECTORS / ACROSS) {
                    for column in columns.clone().step_by(ACROSS * V::LANES) {
                        let count = V::LANES.min(columns.end - column);
                        strip::<V, VECTORS, ACROSS>(links, row, column, count);
                    }
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn strip<V: Vector<Element: Float>, const VECTORS: usize, const ACROSS: usize>(
    links: &[Link],
    row: usize,
    column: usize,
    count: usize,
) {
    // SAFETY: the caller's promise that the strip is in every link's rows.
    unsafe {
        let mut values = [V::zero(); VECTORS];
        for &Link { action, repeats, start, stride } in links {
            let start = start.cast::<V::Element>().wrapping_add(row * stride);
            let step = if const { ACROSS > 1 } { V::LANES } else { stride };
            macro_rules! unary {
                (|$x:pat_param| $result:expr) => {
                    unrolled!(i < VECTORS => { let $x = values[i]; values[i] = $result })
                };
            }
            macro_rules! binary {
                (|$x:pat_param, $y:ident| $result:expr) => {
                    if !repeats {
                        unrolled!(i < VECTORS => {
                            let from = start.add(column + i * step);
                            let $y = if const { ACROSS > 1 } { V::load(from) } else { V::load_first(from, count) };
                            let $x = values[i];
                            values[i] = $result;
                        })
                    } else if const { ACROSS > 1 } {
                        let $y = V::splat(*start);
                        unary!(|$x| $result)
                    } else {
                        unrolled!(i < VECTORS => {
                            let ($x, $y) = (values[i], V::splat(*start.add(i * step)));
                            values[i] = $result;
                        })
                    }
                };
            }
            match action {
                Action::Load => binary!(|_, y| y),
                Action::Add => binary!(|x, y| x.add(y)),
                Action::Sub => binary!(|x, y| x.sub(y)),
                Action::SubFrom => binary!(|x, y| y.sub(x)),
                Action::Mul => binary!(|x, y| x.mul(y)),
                Action::Div => binary!(|x, y| x.div(y)),
                Action::DivInto => binary!(|x, y| y.div(x)),
                Action::Square => unary!(|x| x.mul(x)),
                Action::Neg => unary!(|x| x.zip(x, |x, _| -x)),
                Action::Abs => unary!(|x| x.zip(x, |x, _| x.abs())),
                Action::Sqrt => unary!(|x| x.sqrt()),
                Action::Rsqrt => unary!(|x| V::splat(V::Element::ONE).div(x.sqrt())),
                Action::Relu => unary!(|x| x.zip(x, |x, _| math::maximum(x, V::Element::ZERO))),
                Action::Store => unrolled!(i < VECTORS => {
                    let to = start.add(column + i * step);
                    if const { ACROSS > 1 } { values[i].store(to) } else { values[i].store_first(to, count) }
                }),
            }
        }
    }
}
