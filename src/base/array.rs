//! Host arrays: strided views to read (`Array`), and row-major memory to fill (`Output`).

use std::sync::Arc;

use super::dtype::sealed::Repr;
use super::{DType, Dims, Element, OrRaise, Plain, Result, Scalar, Storage, TensorType, shape, with_element};

/// An immutable view of host memory. Broadcasts, transposes and slices only change its strides.
#[derive(Clone)]
pub(crate) struct Array {
    dtype: DType,
    shape: Dims,
    /// In elements. A stride of 0 repeats one value along the axis.
    strides: Dims,
    /// In elements.
    offset: usize,
    storage: Arc<Storage>,
}

impl Array {
    /// Row-major data that fills `storage`.
    pub fn new(dtype: DType, shape: &[usize], storage: Storage) -> Self {
        let strides = shape::row_major(shape);
        Self { dtype, shape: Dims::from_slice(shape), strides, offset: 0, storage: Arc::new(storage) }
    }

    #[track_caller]
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Self {
        let mut out = Output::new(T::DTYPE, shape).or_raise();
        for (slot, value) in out.data_mut::<T::Stored>().iter_mut().zip(values) {
            *slot = value.store();
        }
        out.finish()
    }

    /// A rank-0 array of `value`, converted as an `as` cast does.
    pub fn scalar(value: Scalar, dtype: DType) -> Self {
        with_element!(dtype, T => Self::from_slice(&[T::from_scalar(value)], &[]))
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The elements of the storage before its first.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, &self.shape)
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// Whether another array views the same storage.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.storage) > 1
    }

    /// What owns the memory, if it is foreign, a `T`, and viewed by this array alone.
    pub fn sole_owner<T: 'static>(&mut self) -> Option<&mut T> {
        Arc::get_mut(&mut self.storage)?.foreign_owner_mut()
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1;
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        axes.all(|(&size, &stride)| {
            let in_place = size == 1 || stride == step;
            step *= size;
            in_place
        }) || self.shape.contains(&0)
    }

    /// The memory from the first element to the last, to be indexed with `strides`. For a contiguous array, these are
    /// exactly its elements.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these are initialised bytes of the storage, which nothing writes while they are read.
        unsafe { &*self.raw_bytes() }
    }

    /// Where `bytes` are, for a kernel that may overwrite those it has read. No reference to them is made.
    #[inline]
    pub fn raw_bytes(&self) -> *const [u8] {
        let start = self.offset * self.dtype.size();
        let len = self.end_of_bytes().saturating_sub(start);
        if len == 0 {
            return bytemuck::cast_slice::<u64, u8>(&[]);
        }
        std::ptr::slice_from_raw_parts(self.storage.part(start, len), len)
    }

    /// How much of a storage this view reaches.
    #[inline]
    pub fn end_of_bytes(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        let last: usize = self.shape.iter().zip(&self.strides).map(|(size, stride)| (size - 1) * stride).sum();
        (self.offset + last + 1) * self.dtype.size()
    }

    /// `bytes` as the Rust type of the dtype.
    pub fn elements<T: Element>(&self) -> &[T] {
        assert!(T::DTYPE == self.dtype && (self.dtype != DType::Bool || self.bytes().iter().all(|&byte| byte <= 1)));
        let stored = self.data::<T::Stored>();
        // SAFETY: every element is stored as itself, but for `bool`, whose bytes were checked.
        unsafe { std::slice::from_raw_parts(stored.as_ptr().cast(), stored.len()) }
    }

    /// `bytes` as elements. Booleans are `u8`s that hold 0 or 1.
    pub fn data<T: Plain>(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes())
    }

    /// The element at a row-major position.
    pub fn get(&self, mut position: usize) -> Scalar {
        let mut at = 0;
        for (size, stride) in self.shape.iter().zip(&self.strides).rev() {
            at += position % size * stride;
            position /= size;
        }
        with_element!(self.dtype, T => T::load(self.data()[at]).to_scalar())
    }

    /// Another view of the same memory, starting `offset` elements after this one.
    pub fn view(&self, shape: Dims, strides: Dims, offset: usize) -> Self {
        Self { dtype: self.dtype, shape, strides, offset: self.offset + offset, storage: self.storage.clone() }
    }

    /// This view of other memory.
    #[inline]
    pub fn over(&self, storage: Storage) -> Self {
        let shape = Dims::from_slice(&self.shape);
        let strides = Dims::from_slice(&self.strides);
        Self { dtype: self.dtype, shape, strides, offset: self.offset, storage: Arc::new(storage) }
    }

    /// The same bits as another dtype of the same size.
    pub fn reinterpret(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    /// Each two neighbours of the last axis as one element of twice the size, if they lie and are aligned as one.
    pub fn paired(&self, dtype: DType) -> Option<Self> {
        let last = self.rank() - 1;
        let steps = (0..last).filter(|&axis| self.shape[axis] > 1).map(|axis| self.strides[axis]);
        let is_even = steps.chain([self.shape[last], self.offset]).all(|count| count.is_multiple_of(2));
        let is_aligned = self.raw_bytes().addr().is_multiple_of(dtype.size());
        (dtype.size() == 2 * self.dtype.size() && self.strides[last] == 1 && is_even && is_aligned).then(|| Self {
            dtype,
            shape: shape::resized(&self.shape, last, self.shape[last] / 2),
            strides: self.strides.iter().take(last).map(|stride| stride / 2).chain([1]).collect(),
            offset: self.offset / 2,
            storage: self.storage.clone(),
        })
    }

    /// The axes from the longest stride to the shortest. Those with equal strides keep their order.
    pub fn memory_order(&self) -> Dims {
        let mut order = Dims::from_iter(0..self.rank());
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        order
    }

    /// Axis `k` of the result is axis `permutation[k]` of this array.
    pub fn permute(&self, permutation: &[usize]) -> Self {
        self.view(shape::pick(&self.shape, permutation), shape::pick(&self.strides, permutation), 0)
    }

    /// Repeats the array to `shape`; its axis `k` becomes axis `axes[k]`.
    pub fn broadcast(&self, shape: &[usize], axes: &[usize]) -> Self {
        let mut strides = Dims::from_elem(0, shape.len());
        for (from, &to) in axes.iter().enumerate().filter(|&(from, _)| self.shape[from] != 1) {
            strides[to] = self.strides[from];
        }
        self.view(Dims::from_slice(shape), strides, 0)
    }

    /// On each axis, every `step`th entry from `start`, as many as `shape` says.
    pub fn stepped(&self, starts: &[usize], steps: &[usize], shape: &[usize]) -> Self {
        let offset = starts.iter().zip(&self.strides).map(|(start, stride)| start * stride).sum();
        // A step that is never taken may be large enough to overflow.
        let stride = |axis: usize| self.strides[axis] * if shape[axis] > 1 { steps[axis] } else { 1 };
        self.view(shape.into(), (0..shape.len()).map(stride).collect(), offset)
    }

    /// `len` entries of one axis, from `start`.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        self.view(shape::resized(&self.shape, axis, len), self.strides.clone(), start * self.strides[axis])
    }

    /// One entry of the first axis.
    pub fn entry(&self, index: usize) -> Self {
        self.view(self.shape[1..].into(), self.strides[1..].into(), index * self.strides[0])
    }

    /// The same elements in another shape, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut strides = shape::row_major(shape);
        if !self.is_contiguous() {
            let mut old = self.shape.iter().zip(&self.strides).rev().filter(|&(&size, _)| size != 1);
            // An evenly spaced run of old axes, of which `left` entries at `step` are not yet given to new axes.
            let mut left = 1;
            let mut step = 0;
            for (&size, stride) in shape.iter().zip(&mut strides).rev() {
                while left % size != 0 {
                    let (&old_size, &old_stride) = old.next()?;
                    if left == 1 {
                        step = old_stride;
                    } else if old_stride != step * left {
                        return None;
                    }
                    left *= old_size;
                }
                *stride = step;
                left /= size;
                step *= size;
            }
        }
        Some(self.view(Dims::from_slice(shape), strides, 0))
    }
}

/// Row-major memory of unspecified contents, for a kernel to fill.
pub(crate) struct Output {
    dtype: DType,
    shape: Dims,
    storage: Storage,
}

impl Output {
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
        Ok(Self::over(dtype, shape, Storage::allocate(bytes)?))
    }

    /// An output in `base`'s memory, `offset` bytes after its first element.
    ///
    /// # Safety
    /// That memory must outlive the output, and nothing else may use those bytes meanwhile.
    #[inline]
    pub unsafe fn within(base: &Array, offset: usize, ty: &TensorType) -> Self {
        let len = ty.bytes();
        let start = if len == 0 {
            std::ptr::null_mut()
        } else {
            base.storage.part(base.offset * base.dtype.size() + offset, len)
        };
        // SAFETY: the bytes are initialised, and the caller keeps them alive and exclusive.
        Self::over(ty.dtype, &ty.shape, unsafe { Storage::foreign(start, len, Box::new(())) })
    }

    /// An array over this output's memory, for `within` and for reading what that wrote.
    ///
    /// # Safety
    /// The output must outlive the array, and not be used meanwhile.
    #[inline]
    pub unsafe fn alias(&mut self) -> Array {
        let bytes = self.raw_bytes();
        // SAFETY: the bytes are initialised, and the caller keeps them alive and exclusive.
        let storage = unsafe { Storage::foreign(bytes.cast(), bytes.len(), Box::new(())) };
        Array::new(self.dtype, &self.shape, storage)
    }

    /// An output that fills `storage`.
    pub fn over(dtype: DType, shape: &[usize], storage: Storage) -> Self {
        Self { dtype, shape: Dims::from_slice(shape), storage }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.storage.bytes_mut()
    }

    /// Where the bytes are. No reference to them is made, so they may also be an operand's, to be overwritten in place.
    #[inline]
    pub fn raw_bytes(&mut self) -> *mut [u8] {
        self.storage.raw_bytes()
    }

    /// The elements. Booleans are `u8`s that must be given 0 or 1.
    pub fn data_mut<T: Plain>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.bytes_mut())
    }

    pub fn into_storage(self) -> Storage {
        self.storage
    }

    pub fn finish(self) -> Array {
        Array::new(self.dtype, &self.shape, self.storage)
    }
}
