//! Host memory: our own, aligned so that XLA can use it in place, or memory that something else owns.

use std::alloc::{self, Layout};
use std::any::Any;
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::Mutex;

use super::{Error, Result, lock};

/// What XLA's CPU runtime needs to use memory without copying it.
pub(crate) const ALIGNMENT: usize = 64;

/// Freed blocks from this size up are kept for reuse: the allocator would unmap them, and faulting pages back in
/// costs more than most kernels.
const RECYCLE_FROM: usize = 32 << 10;
const RECYCLED_BYTES: usize = 256 << 20;
const RECYCLED_BLOCKS: usize = 512;

/// Memory from this size up asks for huge pages, which spare large kernels most misses of the TLB. The padding that
/// aligns it is never touched, so it takes no memory.
const HUGE_PAGE: usize = 2 << 20;

/// A run of initialised bytes.
pub(crate) struct Storage {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Heap(Option<Block>),
    Foreign(Box<dyn Any + Send + Sync>),
}

// SAFETY: the bytes are plain data, written only through `&mut self`, and both owners are `Send + Sync`.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    /// `len` aligned bytes of unspecified value.
    pub fn allocate(len: usize) -> Result<Self> {
        // Aligning by hand keeps to the allocator's fast path.
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { ALIGNMENT };
        let block = len.checked_add(alignment).and_then(Block::obtain).ok_or_else(|| Error::out_of_memory(len))?;
        // SAFETY: the block has `alignment` spare bytes, and the offset is smaller than that.
        let start = unsafe { block.start.add(block.start.addr().get().wrapping_neg() & (alignment - 1)) };
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            // SAFETY: the range is in the block, and this advice changes no byte. A kernel may refuse it.
            let _ = unsafe {
                rustix::mm::madvise(start.as_ptr().cast(), len - len % HUGE_PAGE, rustix::mm::Advice::LinuxHugepage)
            };
        }
        Ok(Self { start, len, owner: Owner::Heap(Some(block)) })
    }

    /// Memory that `owner` keeps alive.
    ///
    /// # Safety
    /// `len` bytes from `start` must be initialised and aligned for their elements, and nothing else may write or
    /// free them while this storage is read. To write through the storage, nothing else may read them either. A kernel
    /// that works in place has two storages over the same bytes, and makes references only to the part it is at.
    pub unsafe fn foreign(start: *const u8, len: usize, owner: Box<dyn Any + Send + Sync>) -> Self {
        let start = NonNull::new(start.cast_mut()).filter(|_| len > 0).unwrap_or(NonNull::<u64>::dangling().cast());
        Self { start, len, owner: Owner::Foreign(owner) }
    }

    pub fn empty() -> Self {
        Self { start: NonNull::<u64>::dangling().cast(), len: 0, owner: Owner::Heap(None) }
    }

    /// The address of `len` bytes from `offset`. No reference to the rest is made, which may be being written.
    #[inline]
    pub(super) fn part(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset);
        self.start.as_ptr().wrapping_add(offset)
    }

    #[inline]
    pub(super) fn raw_bytes(&mut self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.len)
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.owner, Owner::Foreign(_))
    }

    /// What owns this memory, if it is foreign and a `T`.
    pub fn foreign_owner<T: 'static>(&self) -> Option<&T> {
        match &self.owner {
            Owner::Heap(_) => None,
            Owner::Foreign(owner) => owner.downcast_ref(),
        }
    }

    pub fn foreign_owner_mut<T: 'static>(&mut self) -> Option<&mut T> {
        match &mut self.owner {
            Owner::Heap(_) => None,
            Owner::Foreign(owner) => owner.downcast_mut(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: both constructors guarantee `len` initialised bytes for as long as the owner lives.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsMut<[u8]> for Storage {
    fn as_mut(&mut self) -> &mut [u8] {
        self.bytes_mut()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Owner::Heap(block) = &mut self.owner
            && let Some(block) =
                block.take_if(|block| (RECYCLE_FROM..=RECYCLED_BYTES / 4).contains(&block.layout.size()))
        {
            lock(&RECYCLED).put(block);
        }
    }
}

/// One zero-initialised heap allocation.
struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block is the only owner of its bytes.
unsafe impl Send for Block {}

impl Block {
    fn obtain(size: usize) -> Option<Self> {
        if size >= RECYCLE_FROM
            && let Some(block) = lock(&RECYCLED).take(size)
        {
            return Some(block);
        }
        let layout = Layout::from_size_align(size, 1).ok()?;
        let is_small = size < RECYCLE_FROM;
        // SAFETY: the size includes the alignment padding, so it is not zero.
        let start = NonNull::new(unsafe { if is_small { alloc::alloc(layout) } else { alloc::alloc_zeroed(layout) } })?;
        if is_small {
            // `calloc` skips glibc's per-thread cache, and the compiler would make one of these two calls.
            // SAFETY: these are the bytes just allocated.
            unsafe { std::hint::black_box(start).write_bytes(0, size) };
        }
        Some(Self { start, layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `start` came from the global allocator with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// Freed blocks, oldest first.
struct Recycled {
    blocks: VecDeque<Block>,
    bytes: usize,
}

static RECYCLED: Mutex<Recycled> = Mutex::new(Recycled { blocks: VecDeque::new(), bytes: 0 });

impl Recycled {
    /// The most recently freed block that fits, which is the likeliest to be in the CPU's cache.
    fn take(&mut self, size: usize) -> Option<Block> {
        let fits = |block: &Block| block.layout.size() >= size && block.layout.size() - size <= size / 8;
        let Some(position) = self.blocks.iter().rposition(fits) else {
            // Freeing as much as the new block takes keeps a changing mix of sizes from piling up here.
            self.shrink_to(self.bytes.saturating_sub(size).max(RECYCLED_BYTES / 4));
            return None;
        };
        self.blocks.remove(position).inspect(|block| self.bytes -= block.layout.size())
    }

    fn put(&mut self, block: Block) {
        self.bytes += block.layout.size();
        self.blocks.push_back(block);
        self.shrink_to(RECYCLED_BYTES);
    }

    fn shrink_to(&mut self, bytes: usize) {
        while (self.bytes > bytes || self.blocks.len() > RECYCLED_BLOCKS)
            && let Some(oldest) = self.blocks.pop_front()
        {
            self.bytes -= oldest.layout.size();
        }
    }
}
