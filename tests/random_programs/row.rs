//! What a row of the table says about an op, and the syntax that rows are written in.

use tracewright::prelude::*;

use crate::draw::{Draw, Type};

/// One use of the public API that programs are made of. It need not say which types it takes: the generator tries it,
/// and moves on if it is refused.
pub struct Row {
    pub family: &'static str,
    pub rounding: Rounding,
    pub marks: &'static [Mark],
    /// The expression, and the names that it gives its operands.
    pub text: &'static str,
    pub operands: &'static [&'static str],
    /// Given the first operand, types for the others.
    pub partners: fn(&mut Draw, &Tensor) -> Vec<Type>,
    /// Draws its settings, such as an axis, to suit the operands. So a program stays valid when its sizes shrink.
    pub apply: fn(&mut Draw, &[Tensor]) -> Tensor,
}

/// How far two correct implementations may differ in a float result, given the same operands.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Rounding {
    /// Not at all: it moves, compares or picks values.
    Exact,
    /// Only in the sign of a zero.
    Picked,
    /// It is correctly rounded, though a 16-bit result may keep more bits.
    Once,
    /// It is correctly rounded, unless it is fused into an addition.
    Product,
    /// It adds terms, or their products, in any order. That is exact for small whole numbers.
    Sums,
    /// By a few units in the last place of its operands and its result.
    Relative,
    /// By some units in the last place of those, and of 1.
    Absolute,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// It is chosen more often.
    Common,
    /// It has jumps or poles, so it only gets operands that are the same in every mode.
    Steep,
    /// Which results an infinite or NaN operand reaches depends on the algorithm.
    Spreading,
    /// It often ends a block, if it keeps the shape.
    Transposing,
}

impl Row {
    /// Its expression on one line.
    pub fn name(&self) -> String {
        self.text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn is(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }
}

/// Rows by family, each as `Rounding Marks..: |x, partner = kind(..); setting = kind(..)| expression;`. Each `kind` is
/// a method of `Draw`, which gives a partner's type or a setting's value.
macro_rules! rows {
    ($($family:ident {$(
        $rounding:ident $($mark:ident)*:
        |$x:ident $(, $partner:ident = $role:ident($($of:expr),*))* $(; $($setting:ident = $kind:ident($($from:expr),*)),+)?|
        $body:expr;
    )*})*) => {
        &[$($(Row {
            family: stringify!($family),
            rounding: Rounding::$rounding,
            marks: &[$(Mark::$mark),*],
            text: stringify!($body),
            operands: &[stringify!($x) $(, stringify!($partner))*],
            partners: |_draw, $x| {
                let _ = $x;
                vec![$(_draw.$role($($of),*)),*]
            },
            apply: |_draw, operands| {
                let [$x $(, $partner)*] = operands else { unreachable!("a step has its row's operands") };
                $($(
                    let $setting = _draw.$kind($($from),*);
                    _draw.note(stringify!($setting), &$setting);
                )+)?
                $body
            },
        },)*)*]
    };
}
pub(crate) use rows;
