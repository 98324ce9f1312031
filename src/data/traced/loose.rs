//! Groups with their Rust type hidden, so that stages of any element types can join one program.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::base::Result;
use crate::data::Dataset;
use crate::data::piece::{Piece, Rows, Stack};
use crate::data::stream::{Cursor, Pulled};
use crate::tensor::group::{same_structure, template};
use crate::tensor::{Tensor, TensorGroup};

/// Any group, as its tensors and the mould to put them back into.
#[derive(Clone, crate::TensorGroup)]
pub(super) struct Loose {
    tensors: Vec<Tensor>,
    #[group(static)]
    mould: Mould,
}

impl Loose {
    pub fn new<T: TensorGroup>(group: &T) -> Self {
        Self { tensors: group.tensors(), mould: Mould(Arc::new(template(group))) }
    }

    /// The group again. `T` must be the type that it had.
    pub fn group<T: TensorGroup>(self) -> T {
        let mould: &dyn Any = &*self.mould.0;
        mould.downcast_ref::<T>().expect("each stage takes what the one before gives").with_tensors(self.tensors)
    }

    /// The size of the tensors' data.
    pub fn bytes(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.ty().bytes()).sum()
    }
}

#[derive(Clone)]
struct Mould(Arc<dyn Template>);

impl PartialEq for Mould {
    fn eq(&self, other: &Self) -> bool {
        self.0.matches(&*other.0)
    }
}

trait Template: Any + Send + Sync {
    fn matches(&self, other: &dyn Any) -> bool;
}

impl<T: TensorGroup> Template for T {
    fn matches(&self, other: &dyn Any) -> bool {
        other.downcast_ref().is_some_and(|other| same_structure(self, other).is_ok())
    }
}

pub(super) fn loosen<T: TensorGroup>(dataset: &Dataset<T>) -> Dataset<Loose> {
    dataset.stage((*dataset.outline).clone(), |input, pass| Converted(input.open(pass), |group| Loose::new(&group)))
}

pub(super) fn tighten<T: TensorGroup>(cursor: impl Cursor<Loose>) -> impl Cursor<T> {
    Converted(cursor, Loose::group::<T>)
}

/// A cursor or a stack of `A`, seen as one of `B`.
struct Converted<Inner, A, B>(Inner, fn(A) -> B);

impl<C: Cursor<A>, A: 'static, B: 'static> Cursor<B> for Converted<C, A, B> {
    fn next(&mut self, wanted: usize) -> Pulled<B> {
        Ok(self.0.next(wanted)?.map(|piece| match piece {
            Piece::One(element) => Piece::One(self.1(element)),
            Piece::Failed(error) => Piece::Failed(error),
            Piece::Stack(stack) => {
                let len = stack.len();
                Piece::Stack(Stack::new(Arc::new(Converted(stack, self.1)), 0..len))
            }
        }))
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        self.0.skip(count, clean)
    }
}

impl<A, B> Rows<B> for Converted<Stack<A>, A, B> {
    fn row(&self, index: usize) -> B {
        self.1(self.0.row(index))
    }

    fn rows(&self, range: Range<usize>) -> B {
        self.1(self.0.rows(range))
    }
}
