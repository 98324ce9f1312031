//! Where a part is within its group.

use std::fmt;

use super::Opaque;

/// The way from a group to one of its parts. It lives on the stack, and is only turned into text on request.
#[derive(Clone, Copy)]
pub struct Path<'p>(Option<(&'p Path<'p>, Segment<'p>)>);

/// One step into a group.
#[derive(Clone, Copy)]
pub enum Segment<'p> {
    /// A named field or argument.
    Field(&'static str),
    /// A position in a tuple or list.
    Index(usize),
    /// An entry of a map.
    Key(Opaque<'p>),
    /// Into a `#[group(buffer)]` field. It is not printed.
    Buffer,
    /// Into tensors that a checkpoint may lack, and that are then zeros. It is not printed.
    Optional,
}

impl<'p> Path<'p> {
    pub(crate) const ROOT: Self = Self(None);

    /// This path and one more segment.
    #[inline]
    pub fn join(&'p self, segment: Segment<'p>) -> Self {
        Self(Some((self, segment)))
    }

    pub(crate) fn is_buffer(&self) -> bool {
        self.segments_backwards().any(|segment| matches!(segment, Segment::Buffer))
    }

    #[cfg(feature = "safetensors")]
    pub(crate) fn is_optional(&self) -> bool {
        self.segments_backwards().any(|segment| matches!(segment, Segment::Optional))
    }

    fn segments_backwards(&self) -> impl Iterator<Item = Segment<'p>> {
        std::iter::successors(self.0, |(parent, _)| parent.0).map(|(_, segment)| segment)
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |segment| match segment {
            Segment::Field(name) => Some(name.to_owned()),
            Segment::Index(index) => Some(index.to_string()),
            Segment::Key(key) => Some(key.as_str().map_or_else(|| key.to_string(), str::to_owned)),
            Segment::Buffer | Segment::Optional => None,
        };
        let mut names: Vec<String> = self.segments_backwards().filter_map(name).collect();
        names.reverse();
        f.write_str(&names.join("."))
    }
}

/// A path as it reads in a message.
pub(super) fn describe(path: &str) -> String {
    if path.is_empty() { "the top level".into() } else { format!("`{path}`") }
}
