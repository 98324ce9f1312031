//! Vector ops and loops in the order that they run, on as many registers as they like.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::isa::{self, Instruction, Width};
use super::vectorize::MOST_VECTORS;
use crate::kernels::Kernel;
use crate::loops::Affine;

/// The frame starts with blocks through which vectors pass to and from scalar code: a kernel's operands and then its
/// result. Each is read right after it is written, so all such passages share them.
pub(super) const BLOCK: usize = MOST_VECTORS * Width::Avx512.lanes(false) * 8;
pub(super) const RESULT_BLOCK: usize = 3 * BLOCK;
pub(super) const BLOCKS: usize = 4 * BLOCK;

#[derive(Default)]
pub(super) struct Listing {
    pub width: Width,
    pub ops: Vec<Op>,
    pub vectors: usize,
    pub constants: IndexMap<SmallVec<[u8; 64]>, Vector, FxBuildHasher>,
    /// What each vector that is a copy of the mask register compared.
    pub comparisons: FxHashMap<Vector, (Instruction, [Vector; 2])>,
    /// Pointers that move with the loops: a buffer, and its strides in bytes.
    pub streams: IndexSet<(usize, Affine), FxBuildHasher>,
    pub requests: Vec<Request>,
}

/// A virtual register. Only an accumulator is written more than once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Vector(pub usize);

pub(super) enum Op {
    Compute {
        instruction: Instruction,
        result: Vector,
        args: SmallVec<[Vector; 3]>,
    },
    /// `rest` has the lanes that an insertion keeps.
    Read {
        instruction: Instruction,
        result: Vector,
        rest: Option<Vector>,
        address: Address,
    },
    Write {
        instruction: Instruction,
        source: Vector,
        address: Address,
    },
    /// These two set the mask register, for the next op.
    Compare(Instruction, [Vector; 2]),
    Mask(u16),
    /// Puts this map of the loops' counters at the start of the frame.
    Count(Affine),
    /// Makes a request, unless a mask is all clear.
    Call {
        request: usize,
        mask: Option<Vector>,
    },
    /// The ranged axis moves to the caller's start. Its loops then follow one another, each from where the last stopped.
    Open(usize),
    Close(usize),
    Enter(Loop),
    Leave,
}

/// It steps for as long as the counter stays within `end`, and if it is ranged within the caller's end. Any other
/// counts from 0, and takes at least one step.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub axis: usize,
    pub step: i64,
    pub end: i64,
    pub is_ranged: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Address {
    /// Absent for the frame.
    pub stream: Option<usize>,
    pub displacement: i64,
    pub shift: Option<FrameIndex>,
}

/// A count of elements of `scale` bytes, which lies in the frame.
#[derive(Clone, Copy)]
pub(super) struct FrameIndex {
    pub offset: usize,
    pub is_long: bool,
    pub scale: usize,
}

impl Address {
    pub fn in_frame(offset: usize) -> Self {
        Self { stream: None, displacement: offset as i64, shift: None }
    }

    pub fn moved(self, bytes: i64) -> Self {
        Self { displacement: self.displacement + bytes, ..self }
    }
}

/// A call of an eager kernel on the frame's blocks, of which it uses so many bytes.
pub(super) struct Request {
    pub kernel: Kernel,
    pub operands: SmallVec<[usize; 3]>,
    pub result: usize,
}

impl Request {
    /// # Safety
    /// `blocks` must be the aligned start of a frame whose operand blocks have been written.
    pub unsafe extern "C" fn serve(&self, blocks: *mut u8) {
        // SAFETY: the blocks are apart, and none is used past its end. The result's is initialised before it is borrowed.
        unsafe {
            let block =
                |(position, &len): (usize, &usize)| std::slice::from_raw_parts(blocks.add(position * BLOCK), len);
            let operands: SmallVec<[&[u8]; 3]> = self.operands.iter().enumerate().map(block).collect();
            blocks.add(RESULT_BLOCK).write_bytes(0, self.result);
            (self.kernel)(&operands, std::slice::from_raw_parts_mut(blocks.add(RESULT_BLOCK), self.result));
        }
    }
}

impl Op {
    pub fn result(&self) -> Option<Vector> {
        if let Self::Compute { result, .. } | Self::Read { result, .. } = self { Some(*result) } else { None }
    }

    pub fn sources(&self) -> &[Vector] {
        match self {
            Self::Compute { args, .. } => args,
            Self::Compare(_, args) => args,
            Self::Read { rest: source, .. } | Self::Call { mask: source, .. } => source.as_slice(),
            Self::Write { source, .. } => std::slice::from_ref(source),
            _ => &[],
        }
    }
}

impl Listing {
    fn fresh(&mut self) -> Vector {
        self.vectors += 1;
        Vector(self.vectors - 1)
    }

    pub fn compute(&mut self, instruction: Instruction, args: &[Vector]) -> Vector {
        let result = self.fresh();
        self.ops.push(Op::Compute { instruction, result, args: args.into() });
        result
    }

    pub fn read(&mut self, instruction: Instruction, rest: Option<Vector>, address: Address) -> Vector {
        let result = self.fresh();
        self.ops.push(Op::Read { instruction, result, rest, address });
        result
    }

    pub fn write(&mut self, instruction: Instruction, source: Vector, address: Address) {
        self.ops.push(Op::Write { instruction, source, address });
    }

    /// Overwrites `accumulator` with `value`, which nothing else reads.
    pub fn assign(&mut self, accumulator: Vector, value: Vector) {
        match self.ops.last_mut() {
            Some(Op::Compute { result, .. }) if *result == value => *result = accumulator,
            _ => self.ops.push(Op::Compute { instruction: isa::MOVE, result: accumulator, args: [value][..].into() }),
        }
    }

    /// With the low `bytes` of `lane(k)` in each lane `k` of that size.
    pub fn constant(&mut self, bytes: usize, lane: impl Fn(usize) -> u64) -> Vector {
        let content =
            (0..self.width.bytes() / bytes).flat_map(|at| lane(at).to_le_bytes().into_iter().take(bytes)).collect();
        let unused = Vector(self.vectors);
        let vector = *self.constants.entry(content).or_insert(unused);
        self.vectors += usize::from(vector == unused);
        vector
    }
}
