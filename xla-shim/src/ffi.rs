//! Rust functions that compiled programs call on the host, through XLA's foreign function interface.
//!
//! A program calls one with `stablehlo.custom_call @name(...) {api_version = 4 : i32, backend_config = {...}}`. XLA
//! drops or reorders calls that nothing depends on: give those `has_side_effect = true`, and pass a result of each to
//! the next.

use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::exit::Pass;
use crate::sys::{self, Handle, Span, Versioned};
use crate::{ElementType, Error, ErrorKind, Plugin, Result};

/// A function that programs can call, from the thread that runs them or from one of XLA's.
pub trait Handler {
    /// Fills the results from the arguments. An error, or a panic, fails the run with its message. Of an
    /// error's kind, only `OutOfMemory` is kept.
    fn call(frame: &Frame) -> Result<()>;
}

impl Plugin {
    /// Makes `H` the target of custom calls to `name` in CPU programs that are compiled or restored from now on.
    pub fn register<H: Handler>(&self, name: &str) -> Result<()> {
        let extension =
            self.extension(sys::FFI_EXTENSION).filter(|it| it.struct_size >= size_of::<sys::FfiExtension>());
        let extension = extension.ok_or_else(|| Error::new(ErrorKind::Failed, "the plugin cannot call the host"))?;
        let mut arguments = sys::RegisterHandler {
            struct_size: size_of::<sys::RegisterHandler>(),
            name: Span::of(name.as_bytes()),
            handler: enter::<H> as *const c_void,
            platform: Span::of(b"Host"),
            traits: 0,
        };
        let _pass = Pass::enter();
        // SAFETY: the extension's kind and size say that it has this function, which copies the names.
        unsafe {
            let extension = &*std::ptr::from_ref(extension).cast::<sys::FfiExtension>();
            self.check((extension.register_handler)(&mut arguments))
        }
    }
}

/// The arguments, results and attributes of one call.
#[repr(C)]
pub struct Frame {
    struct_size: usize,
    extension: *const MetadataRequest,
    api: *const Api,
    context: Handle,
    stage: c_int,
    arguments: ViewList,
    results: ViewList,
    attributes: AttributeList,
}

/// A row-major array in XLA's memory, valid during one call.
#[repr(C)]
pub struct View {
    header: [usize; 2],
    element: c_int,
    data: *mut u8,
    rank: usize,
    dims: *const usize,
}

impl Frame {
    /// The operands, which must not be written.
    pub fn arguments(&self) -> &[&View] {
        self.arguments.views()
    }

    /// The results, whose memory starts out unspecified.
    pub fn results(&self) -> &[&View] {
        self.results.views()
    }

    /// The `i64` entry of the call's `backend_config` that has this name.
    pub fn integer(&self, name: &str) -> Option<i64> {
        let AttributeList { len, kinds, names, values, .. } = self.attributes;
        // SAFETY: the three lists have `len` entries, and an entry's kind and element type say what its value is.
        unsafe {
            let position = (0..len).find(|&position| (**names.add(position)).items() == name.as_bytes())?;
            let scalar = (*kinds.add(position) == SCALAR_ATTRIBUTE).then(|| &**values.add(position))?;
            (scalar.element == ElementType::I64 as c_int).then(|| *scalar.value)
        }
    }
}

impl View {
    /// The type of the elements, or `None` for a token or a type that this crate lacks.
    pub fn element(&self) -> Option<ElementType> {
        // The interface numbers types as PJRT does only up to `F64`.
        match self.element {
            15 => Some(ElementType::C64),
            16 => Some(ElementType::BF16),
            18 => Some(ElementType::C128),
            code => ElementType::from_code(code).filter(|_| code <= ElementType::F64 as c_int),
        }
    }

    /// The sizes of the axes.
    pub fn dims(&self) -> &[usize] {
        // SAFETY: XLA gives `rank` sizes, which are 64-bit and not negative.
        unsafe { Span { start: self.dims, len: self.rank }.items() }
    }

    /// The address of the first element.
    pub fn data(&self) -> *mut u8 {
        self.data
    }
}

const METADATA_EXTENSION: c_int = 1;
const SCALAR_ATTRIBUTE: c_int = 3;
const UNKNOWN_ERROR: c_int = 2;

/// The version that handlers declare. XLA's CPU plugin registers a handler of 0.3, and then does not find it.
const DECLARED_VERSION: [c_int; 2] = [0, 1];

#[repr(C)]
struct ViewList {
    header: [usize; 2],
    len: usize,
    kinds: *const c_int,
    views: *const *const View,
}

impl ViewList {
    fn views(&self) -> &[&View] {
        // SAFETY: XLA passes only buffers, which live as long as the frame.
        unsafe { Span { start: self.views.cast(), len: self.len }.items() }
    }
}

#[repr(C)]
struct AttributeList {
    header: [usize; 2],
    len: usize,
    kinds: *const c_int,
    names: *const *const Span<u8>,
    values: *const *const ScalarAttribute,
}

#[repr(C)]
struct ScalarAttribute {
    element: c_int,
    value: *const i64,
}

#[repr(C)]
struct MetadataRequest {
    base: sys::Extension,
    metadata: *mut Metadata,
}

#[repr(C)]
struct Metadata {
    struct_size: usize,
    version_header: [usize; 2],
    version: [c_int; 2],
    traits: u32,
}

#[repr(C)]
struct Api {
    header_and_version: [usize; 5],
    internal_api: Handle,
    create_error: unsafe extern "C" fn(*mut Versioned<NewError>) -> Handle,
}

#[repr(C)]
struct NewError {
    message: *const c_char,
    code: c_int,
}

unsafe extern "C" fn enter<H: Handler>(frame: &Frame) -> Handle {
    // SAFETY: an extension opens with its kind, and one of this kind points to metadata for us to fill in.
    unsafe {
        if !frame.extension.is_null() && (*frame.extension).base.kind == METADATA_EXTENSION {
            let metadata = &mut *(*frame.extension).metadata;
            (metadata.version, metadata.traits) = (DECLARED_VERSION, 0);
            return Handle::default();
        }
    }
    let (message, kind) = match catch_unwind(AssertUnwindSafe(|| H::call(frame))) {
        Ok(Ok(())) => return Handle::default(),
        Ok(Err(error)) => (error.to_string(), error.kind()),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            (format!("a host function panicked: {}", text.unwrap_or("no message")), ErrorKind::Failed)
        }
    };
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    let code = if kind == ErrorKind::OutOfMemory { crate::sys::RESOURCE_EXHAUSTED } else { UNKNOWN_ERROR };
    let mut arguments = Versioned::new(NewError { message: message.as_ptr(), code });
    // SAFETY: the frame's table is valid, and this function copies the message.
    unsafe { ((*frame.api).create_error)(&mut arguments) }
}
