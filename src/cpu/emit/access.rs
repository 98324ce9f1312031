//! Moving some lanes between memory and a register, at any stride. No byte before the first lane or after the last is
//! touched.

use std::ops::Range;

use smallvec::SmallVec;

use super::isa::{self, SECTION};
use super::listing::{Address, FrameIndex, Listing, Op, Vector};
use super::masks::{first_bits, word_bits};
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

    /// How many neighbouring lanes lie within so many `bytes`, if they are words or longer.
    fn lanes_within(&self, bytes: usize) -> Option<usize> {
        let size = self.dtype.size();
        (size >= 4 && !self.is_scattered && self.stride != 0)
            .then(|| (bytes - size) / self.stride.unsigned_abs() as usize + 1)
    }

    /// The offset of the lowest of these lanes from the first of the run.
    fn lowest(&self, lanes: &Range<usize>) -> i64 {
        (lanes.start as i64 * self.stride).min((lanes.end as i64 - 1) * self.stride)
    }

    /// Runs of so many lanes.
    fn groups(&self, lanes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let all = self.lanes;
        (0..all).step_by(lanes).map(move |start| start..all.min(start + lanes))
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
        let sizes = [SECTION, 8, 4, 2, 1].into_iter().filter(|bytes| total & bytes != 0);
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
        if !run.is_scattered && run.lanes == self.width.lanes(size == 8) {
            if run.is_contiguous() {
                return self.read(extend.unwrap_or(isa::MOVE), None, run.first);
            }
            if let Some(lanes) = self.lanes_a_window(&run) {
                return self.load_windows(run, lanes);
            }
            if run.dtype == DType::U8 && matches!(run.stride, 3 | 4) {
                return self.load_channel(run);
            }
        }
        let packed = if self.width.has_masks() && run.is_contiguous() && run.lanes > 1 {
            let first = self.read(isa::broadcast(size), None, run.first);
            self.ops.push(Op::Mask(first_bits(run.lanes)));
            self.read(isa::blend_masked(size), Some(first), run.first)
        } else {
            self.load_pieces(&run.pieces(size))
        };
        extend.map_or(packed, |extend| self.compute(extend, &[packed]))
    }

    fn load_pieces(&mut self, pieces: &[Piece]) -> Vector {
        let repeated =
            |listing: &mut Self, piece: &Piece| listing.read(isa::broadcast(piece.bytes), None, piece.address);
        let blends = !self.width.has_masks();
        let mut sections = pieces.chunk_by(|a, b| blends || a.position / SECTION == b.position / SECTION);
        let mut load_next = |listing: &mut Self| {
            let (first, others) = sections.next()?.split_first()?;
            let start = repeated(listing, first);
            Some(others.iter().fold(start, |packed, piece| {
                if blends && piece.bytes >= 4 {
                    let own = repeated(listing, piece);
                    return listing.blend_words(word_bits(piece.position, piece.bytes), own, packed);
                }
                listing.read(isa::insert(piece.bytes, piece.position % SECTION), Some(packed), piece.address)
            }))
        };
        let mut packed = load_next(self).expect("there is a lane");
        for position in 1.. {
            let Some(section) = load_next(self) else { break };
            packed = self.compute(isa::insert_section(position), &[packed, section]);
        }
        packed
    }

    /// How many lanes a vector's worth of memory holds, if that is enough to pay for permuting it.
    fn lanes_a_window(&self, run: &Run) -> Option<usize> {
        run.lanes_within(self.width.bytes()).filter(|&lanes| lanes >= if self.width.has_masks() { 2 } else { 4 })
    }

    fn load_windows(&mut self, run: Run, lanes: usize) -> Vector {
        let size = run.dtype.size();
        let last_start = (run.stride * (run.lanes as i64 - 1)).max(0) + size as i64 - self.width.bytes() as i64;
        let mut packed = None;
        for group in run.groups(lanes) {
            let start = run.lowest(&group).min(last_start);
            let window = self.read(isa::MOVE, None, run.first.moved(start));
            let source = |word: usize| (word * 4 / size) as i64 * run.stride + (word * 4 % size) as i64 - start;
            let order = self.constant(4, |word| (source(word) / 4) as u64);
            let placed = self.compute(isa::PERMUTE_WORDS, &[order, window]);
            let own = word_bits(group.start * size, group.len() * size);
            packed = Some(packed.map_or(placed, |rest| self.blend_words(own, placed, rest)));
        }
        packed.expect("there is a lane")
    }

    /// Bytes so close together, as in one channel of an image, that a section holds four of them.
    fn load_channel(&mut self, run: Run) -> Vector {
        let stride = run.stride as usize;
        let start = |section: usize| (4 * section * stride).min((run.lanes - 1) * stride + 1 - SECTION);
        let first = self.read(isa::broadcast(SECTION), None, run.first);
        let all = (1..run.lanes / 4).fold(first, |packed, section| {
            self.read(isa::insert_section(section), Some(packed), run.first.moved(start(section) as i64))
        });
        // A byte of the order with its top bit set gives 0.
        let order = self.constant(4, |lane| 0x8080_8000 | (lane * stride - start(lane / 4)) as u64);
        self.compute(isa::SHUFFLE_BYTES, &[all, order])
    }

    pub fn store(&mut self, run: Run, mut source: Vector) {
        let size = run.dtype.size();
        let is_full = run.lanes == self.width.lanes(size == 8);
        if run.is_contiguous() && is_full && size >= 4 {
            return self.write(isa::STORE, source, run.first);
        }
        if self.width.has_masks() && run.lanes > 1 {
            if run.is_contiguous() {
                let store = if size < 4 { isa::truncate(size) } else { isa::STORE };
                self.ops.extend((!is_full).then(|| Op::Mask(first_bits(run.lanes * lane_bytes(run.dtype) / 4))));
                return self.write(if is_full { store } else { store.masked() }, source, run.first);
            }
            if let Some(lanes) = run.lanes_within(self.width.bytes()).filter(|&lanes| lanes >= 4) {
                return self.store_windows(run, source, lanes);
            }
        }
        if run.is_contiguous() && run.lanes > 1 && size < 4 {
            source = self.pack(source, size);
        }
        let mut section = (0, source);
        for Piece { address, bytes, position } in run.pieces(lane_bytes(run.dtype)) {
            if section.0 != position / SECTION {
                section = (position / SECTION, self.compute(isa::section(position / SECTION), &[source]));
            }
            self.write(isa::store_part(bytes, position % SECTION), section.1, address);
        }
    }

    fn store_windows(&mut self, run: Run, source: Vector, lanes: usize) {
        let size = run.dtype.size();
        for group in run.groups(lanes) {
            let start = run.lowest(&group);
            let mut order = [0; 16];
            let mut words = 0;
            for word in group.start * size / 4..group.end * size / 4 {
                let target = ((word * 4 / size) as i64 * run.stride - start) as usize / 4 + word % (size / 4);
                order[target] = word as u64;
                words |= 1 << target;
            }
            let order = self.constant(4, |word| order[word]);
            let placed = self.compute(isa::PERMUTE_WORDS, &[order, source]);
            self.ops.push(Op::Mask(words));
            self.write(isa::STORE.masked(), placed, run.first.moved(start));
        }
    }

    /// The low `size` bytes of each word, side by side.
    pub fn pack(&mut self, words: Vector, size: usize) -> Vector {
        if self.width.has_masks() {
            return self.compute(isa::truncate(size), &[words]);
        }
        let within_sections = self.constant(1, |at| (at % (4 * size) / size * 4 + at % size) as u64);
        let shuffled = self.compute(isa::SHUFFLE_BYTES, &[words, within_sections]);
        let high = self.compute(isa::section(1), &[shuffled]);
        // Each section holds its bytes repeated, so those of the high one are already in place.
        self.blend_words(word_bits(4 * size, 4 * size), high, shuffled)
    }
}
