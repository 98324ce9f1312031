//! The key of a call: everything about the arguments that a trace can depend on.

use std::cell::Cell;
use std::hash::Hash;

use super::argument::Parts;
use crate::base::KeyBytes;
use crate::tensor::group::{Kept, Opaque, Part, Path};

thread_local! {
    /// The last signature's buffer, kept so that a call allocates nothing for its key.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Structure, tensor types and static values as a byte string, beside the values that only `PartialEq` can compare.
pub(super) struct Signature<'a> {
    bytes: KeyBytes,
    has_opaque_values: bool,
    arguments: &'a dyn Parts,
}

impl<'a> Signature<'a> {
    pub fn of(arguments: &'a dyn Parts) -> Self {
        let mut signature = Self { bytes: KeyBytes(SPARE.take()), has_opaque_values: false, arguments };
        arguments.visit(&Path::ROOT, &mut |_, part| signature.push(part));
        signature
    }

    /// Each part is a tag and an encoding that shows where it ends, so different arguments give different bytes.
    #[inline]
    fn push(&mut self, part: Part<'_>) {
        let bytes = &mut self.bytes;
        match part {
            Part::Tensor(tensor) => (0u8, tensor.ty()).hash(bytes),
            Part::Length(len) => (1u8, len).hash(bytes),
            Part::Variant(name) => (2u8, name).hash(bytes),
            Part::Bool(value) => (3u8, value).hash(bytes),
            Part::Signed(value) => (4u8, value).hash(bytes),
            Part::Unsigned(value) => (5u8, value).hash(bytes),
            Part::Single(value) => (6u8, value.to_bits()).hash(bytes),
            Part::Double(value) => (7u8, value.to_bits()).hash(bytes),
            Part::Char(value) => (8u8, value).hash(bytes),
            Part::Text(value) => (9u8, value).hash(bytes),
            Part::DType(dtype) => (10u8, dtype).hash(bytes),
            Part::Function(id) => (11u8, id).hash(bytes),
            Part::Key(_) | Part::Opaque(_) => {
                self.has_opaque_values = true;
                12u8.hash(bytes);
            }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes.0
    }

    /// Copies of the values that the bytes leave out.
    pub fn keep_opaque_values(&self) -> Vec<Kept> {
        let mut kept = Vec::new();
        self.for_each_opaque(|value| kept.push(value.keep()));
        kept
    }

    /// Whether these, kept from a signature with the same bytes, equal its own.
    pub fn has_opaque_values(&self, kept: &[Kept]) -> bool {
        let mut kept = kept.iter();
        let mut same = true;
        self.for_each_opaque(|value| same = same && kept.next().is_some_and(|kept| value.same(kept.get())));
        same
    }

    fn for_each_opaque(&self, mut f: impl FnMut(Opaque<'a>)) {
        if self.has_opaque_values {
            self.arguments.visit(&Path::ROOT, &mut |_, part| {
                if let Part::Key(value) | Part::Opaque(value) = part {
                    f(value);
                }
            });
        }
    }
}

impl Drop for Signature<'_> {
    fn drop(&mut self) {
        self.bytes.0.clear();
        SPARE.set(std::mem::take(&mut self.bytes.0));
    }
}
