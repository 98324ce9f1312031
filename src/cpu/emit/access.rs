//! Moving some lanes between memory and a register, at any stride. No byte before the first lane or after the last is
//! touched.

use smallvec::SmallVec;

use super::isa::{self, HALF, VECTOR};
use super::listing::{Address, FrameIndex, Listing, Vector};
use crate::base::DType;

/// The elements in memory of one register.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub first: Address,
    pub dtype: DType,
    /// In bytes.
    pub stride: i64,
    pub lanes: usize,
    /// Whether each lane has its own shift, after that of the first.
    pub is_scattered: bool,
}

/// Some bytes of memory, and their position in a register.
struct Piece {
    address: Address,
    bytes: usize,
    position: usize,
}

/// The bytes that an element takes in a register.
pub(super) fn lane_bytes(dtype: DType) -> usize {
    dtype.size().max(4)
}

impl Run {
    /// So many of its `lanes`, from the `first`.
    pub fn part(self, first: usize, lanes: usize) -> Self {
        let own = |shift: FrameIndex| {
            let apart = if shift.is_long { 8 } else { 4 } * usize::from(self.is_scattered);
            FrameIndex { offset: shift.offset + first * apart, ..shift }
        };
        let first = Address { shift: self.first.shift.map(own), ..self.first.moved(first as i64 * self.stride) };
        Self { first, lanes, ..self }
    }

    fn is_contiguous(&self) -> bool {
        !self.is_scattered && (self.stride == self.dtype.size() as i64 || self.lanes == 1)
    }

    fn is_full(&self) -> bool {
        !self.is_scattered && self.lanes * lane_bytes(self.dtype) == VECTOR
    }

    /// Contiguous lanes lie side by side in as few pieces as can be, and any others lie `spacing` apart.
    fn pieces(&self, spacing: usize) -> SmallVec<[Piece; 8]> {
        let size = self.dtype.size();
        if !self.is_contiguous() {
            let piece =
                |lane: usize| Piece { address: self.part(lane, 1).first, bytes: size, position: lane * spacing };
            return (0..self.lanes).map(piece).collect();
        }
        let total = self.lanes * size;
        let sizes = [HALF, 8, 4, 2, 1].into_iter().filter(|bytes| total & bytes != 0);
        sizes
            .map(|bytes| {
                let position = total & !(2 * bytes - 1);
                Piece { address: self.first.moved(position as i64), bytes, position }
            })
            .collect()
    }
}

impl Listing {
    /// A single lane fills the whole register. Any other lanes that are left over hold copies of some bytes.
    pub fn load(&mut self, run: Run) -> Vector {
        let size = run.dtype.size();
        let extend = (size < 4).then(|| isa::extend(size, run.dtype.is_signed_integer()));
        if run.is_full() && run.is_contiguous() {
            return self.read(extend.unwrap_or(isa::MOVE), None, run.first);
        }
        if run.is_full() && run.stride == -(size as i64) && size >= 4 {
            let backwards = self.read(isa::MOVE, None, run.first.moved(size as i64 - VECTOR as i64));
            let order = self.constant(4, |word| (word ^ (8 - size / 4)) as u64);
            return self.compute(isa::PERMUTE_WORDS, &[order, backwards]);
        }
        if run.is_full() && run.dtype == DType::U8 && matches!(run.stride, 3 | 4) {
            return self.load_channel(run);
        }
        let pieces = run.pieces(size);
        let mut packed = self.read(isa::broadcast(pieces[0].bytes), None, pieces[0].address);
        for &Piece { address, bytes, position } in &pieces[1..] {
            packed = if bytes < 4 {
                self.read(isa::insert(bytes, position), Some(packed), address)
            } else {
                let repeated = self.read(isa::broadcast(bytes), None, address);
                self.compute(isa::BLEND_WORDS.with(word_bits(position, bytes)), &[packed, repeated])
            };
        }
        extend.map_or(packed, |extend| self.compute(extend, &[packed]))
    }

    /// Bytes so close together, as in one channel of an image, that a half holds four of them.
    fn load_channel(&mut self, run: Run) -> Vector {
        let stride = run.stride as usize;
        let second_start = 7 * stride + 1 - HALF;
        let low = self.read(isa::broadcast(HALF), None, run.first);
        let high = self.read(isa::broadcast(HALF), None, run.first.moved(second_start as i64));
        let both = self.compute(isa::BLEND_WORDS.with(word_bits(HALF, HALF)), &[low, high]);
        // A byte of the order with its top bit set gives 0.
        let order = self.constant(4, |lane| 0x8080_8000 | (lane * stride - lane / 4 * second_start) as u64);
        self.compute(isa::SHUFFLE_BYTES, &[both, order])
    }

    pub fn store(&mut self, run: Run, mut source: Vector) {
        let size = run.dtype.size();
        if run.is_contiguous() && run.lanes * size == VECTOR {
            return self.write(isa::STORE, source, run.first);
        }
        if run.is_contiguous() && run.lanes > 1 && size < 4 {
            source = self.pack(source, size);
        }
        let mut high = None;
        for Piece { address, bytes, position } in run.pieces(lane_bytes(run.dtype)) {
            let half = if position < HALF {
                source
            } else {
                *high.get_or_insert_with(|| self.compute(isa::HIGH_HALF, &[source]))
            };
            self.write(isa::store_part(bytes, position % HALF), half, address);
        }
    }

    /// The low `size` bytes of each word, side by side.
    pub fn pack(&mut self, words: Vector, size: usize) -> Vector {
        let within_halves = self.constant(1, |at| (at % (4 * size) / size * 4 + at % size) as u64);
        let shuffled = self.compute(isa::SHUFFLE_BYTES, &[words, within_halves]);
        let high = self.compute(isa::HIGH_HALF, &[shuffled]);
        // Each half holds its bytes repeated, so those of the high one are already in place.
        self.compute(isa::BLEND_WORDS.with(word_bits(4 * size, 4 * size)), &[shuffled, high])
    }
}

/// A bit for each word of these bytes of a register.
pub(super) fn word_bits(position: usize, bytes: usize) -> u8 {
    (((1u32 << (bytes / 4)) - 1) << (position / 4)) as u8
}
