//! The `Tensor` type: making one from memory, and reading it.

use std::panic::Location;
use std::sync::{Arc, LazyLock};

use once_cell::race::OnceBox;

use super::Mode;
use super::frames::Tracer;
use super::pending::{self, Pending};
use super::turned::Unturned;
use crate::base::{Array, DType, Element, Error, ErrorKind, OrRaise, Result, Scalar, TensorType, misuse};
use crate::kernels;
use crate::ops::Broadcast;
use crate::runtime::Data;

/// An immutable array of numbers, with its dtype and shape known at run time. Cloning one copies no data.
///
/// The same methods compute at once, are recorded inside a traced function, or wait inside [`lazy`](crate::lazy).
#[derive(Clone)]
pub struct Tensor(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub ty: TensorType,
    pub state: State,
    pub unturned: OnceBox<Unturned>,
}

pub(super) enum State {
    Computed(Data),
    Traced(Tracer),
    Pending(Pending),
}

impl Tensor {
    #[inline]
    pub(super) fn new(ty: TensorType, state: State) -> Self {
        Self(Arc::new(Inner { ty, state, unturned: OnceBox::new() }))
    }

    #[inline]
    pub(crate) fn from_data(ty: TensorType, data: Data) -> Self {
        Self::new(ty, State::Computed(data))
    }

    #[inline]
    pub(crate) fn from_array(array: Array) -> Self {
        Self::from_data(array.ty(), Data::host(array))
    }

    /// A scalar, converted as an `as` cast does.
    pub(crate) fn literal(value: Scalar, dtype: DType) -> Self {
        Self::from_array(Array::scalar(value, dtype))
    }

    #[track_caller]
    pub(crate) fn filled(value: Scalar, dtype: DType, shape: &[usize]) -> Self {
        let repeated =
            super::bind(&Broadcast { shape: shape.into(), axes: Default::default() }, &[&Self::literal(value, dtype)]);
        // With memory of its own, a tensor that is too large fails here rather than where it is first used.
        match repeated.as_host() {
            Some(view) if view.len() > 1 => Self::from_array(kernels::duplicate(view).or_raise()),
            _ => repeated,
        }
    }

    /// Stands where a tensor has been taken out of a group.
    pub(crate) fn placeholder() -> Self {
        static EMPTY: LazyLock<Tensor> = LazyLock::new(|| Tensor::from_array(Array::from_slice::<bool>(&[], &[0])));
        EMPTY.clone()
    }

    #[inline]
    pub(crate) fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.ty().shape
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.ty().dtype
    }

    /// Whether this tensor was made in [`lazy`](crate::lazy) and has not been computed yet.
    pub fn is_pending(&self) -> bool {
        self.waiting().is_some()
    }

    /// Whether this tensor belongs to a trace or a derivative.
    pub(crate) fn is_traced(&self) -> bool {
        matches!(self.0.state, State::Traced(_))
    }

    pub(crate) fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether two handles are clones of one another.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(super) fn computed(&self) -> Option<&Data> {
        match &self.0.state {
            State::Computed(data) => Some(data),
            State::Pending(pending) => pending.value.get()?.computed(),
            State::Traced(_) => None,
        }
    }

    /// The memory, if this is the only handle to it.
    #[inline]
    pub(super) fn unshared(&mut self) -> Option<&mut Data> {
        match &mut Arc::get_mut(&mut self.0)?.state {
            State::Computed(data) => Some(data),
            State::Pending(pending) => pending.value.get_mut()?.unshared(),
            State::Traced(_) => None,
        }
    }

    #[inline]
    pub(super) fn as_host(&self) -> Option<&Array> {
        self.computed()?.as_host()
    }

    /// The memory, which is computed first if it is pending. Asking for that of a recorded tensor fails its trace: what
    /// is done with it, such as writing a file, would not happen again when the function's programs are reused.
    #[inline]
    pub(crate) fn data(&self) -> Result<&Data> {
        self.peek().inspect_err(|error| self.note_failed_read(error))
    }

    /// Blocks until the value is computed. One that is being recorded has nothing to wait for.
    pub(crate) fn await_value(&self) -> Result<()> {
        if self.is_traced() && Mode::current().recording { self.check_open() } else { self.data()?.wait() }
    }

    /// As `data`, but the trace goes on.
    #[inline]
    pub(super) fn peek(&self) -> Result<&Data> {
        self.resolve(None)
    }

    #[inline]
    fn resolve(&self, read_at: Option<&'static Location<'static>>) -> Result<&Data> {
        if let Some(data) = self.computed() {
            return Ok(data);
        }
        if let State::Traced(tracer) = &self.0.state {
            return tracer.value(self.ty(), read_at)?.resolve(read_at);
        }
        pending::compute(&[self])?;
        self.computed().ok_or_else(|| Error::new(ErrorKind::Execution, "a pending tensor was not computed"))
    }

    /// The elements on the host, perhaps strided.
    pub(crate) fn to_array(&self) -> Result<Array> {
        self.data()?.to_host()
    }

    /// As `to_array`, but a traced function is split to read it, on behalf of the line `at`.
    pub(super) fn read_at(&self, at: &'static Location<'static>) -> Result<Array> {
        let array = self.resolve(Some(at)).and_then(Data::to_host);
        array.map_err(|error| error.at(at)).inspect_err(|error| self.note_failed_read(error))
    }

    /// The elements in row-major order. `T` must be the tensor's dtype.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let at = Location::caller();
        let mut array = self.read_as::<T>("to_vec", at)?;
        let mut values = Vec::new();
        values
            .try_reserve_exact(array.len())
            .map_err(|error| Error::new(ErrorKind::OutOfMemory, error).context("to_vec").at(at))?;
        if !array.is_contiguous() {
            array = kernels::duplicate(&array).map_err(|error| error.at(at))?;
        }
        values.extend(array.data::<T::Stored>().iter().map(|&stored| T::load(stored)));
        Ok(values)
    }

    /// Borrows the elements in row-major order. `T` must be the tensor's dtype.
    ///
    /// A strided view, such as a transpose, or a tensor on a device is copied once, and keeps that copy until it is dropped.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// assert_eq!(Tensor::from([[1, 2], [3, 4]]).as_slice::<i32>()?, [1, 2, 3, 4]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let at = Location::caller();
        self.check_dtype::<T>("as_slice", at)?;
        let array = self.resolve(Some(at)).and_then(Data::dense).map_err(|error| error.context("as_slice").at(at));
        array.map(Array::elements).inspect_err(|error| self.note_failed_read(error))
    }

    /// The same values in row-major memory. It copies only an eager view that is strided, such as a transpose or a broadcast:
    /// compiled code chooses its own layouts.
    #[doc(alias = "ascontiguousarray")]
    #[track_caller]
    pub fn contiguous(&self) -> Tensor {
        match self.as_host().filter(|view| !view.is_contiguous()) {
            Some(view) => Self::from_array(kernels::duplicate(view).or_raise()),
            None => self.clone(),
        }
    }

    /// The only element. `T` must be the tensor's dtype.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        let at = Location::caller();
        let len = self.ty().len();
        if len != 1 {
            let error = misuse!("item: {} has {len} elements, not one", self.ty());
            return Err(error.help("use `to_vec`, or reduce it first").at(at));
        }
        Ok(T::load(self.read_as::<T>("item", at)?.data::<T::Stored>()[0]))
    }

    /// A wrong dtype fails in every mode alike, so it leaves a trace free to go on.
    fn check_dtype<T: Element>(&self, name: &str, at: &'static Location<'static>) -> Result<()> {
        if T::DTYPE != self.dtype() {
            let error = misuse!("{name}: cannot read {} as {}", self.ty(), T::DTYPE);
            return Err(error.help(format_args!("ask for {}, or convert it first with `cast`", self.dtype())).at(at));
        }
        Ok(())
    }

    fn read_as<T: Element>(&self, name: &str, at: &'static Location<'static>) -> Result<Array> {
        self.check_dtype::<T>(name, at)?;
        let array = self.resolve(Some(at)).and_then(Data::to_host);
        array.map_err(|error| error.context(name).at(at)).inspect_err(|error| self.note_failed_read(error))
    }
}

impl AsRef<Tensor> for Tensor {
    fn as_ref(&self) -> &Tensor {
        self
    }
}
