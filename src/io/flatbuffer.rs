//! Reading the tables of a flatbuffer. Whatever lies outside the bytes is `None`.

#[derive(Clone, Copy)]
pub(super) struct Table<'b> {
    bytes: &'b [u8],
    start: usize,
    /// For each field, two bytes that say how far past `start` it is, or 0 if it was left out.
    offsets: &'b [u8],
}

impl<'b> Table<'b> {
    pub fn root(bytes: &'b [u8]) -> Option<Self> {
        Self::at(bytes, follow(bytes, 0)?)
    }

    fn at(bytes: &'b [u8], start: usize) -> Option<Self> {
        let back = i32::from_le_bytes(read(bytes, start)?);
        let layout = start.checked_add_signed(isize::try_from(back).ok()?.checked_neg()?)?;
        let len = u16::from_le_bytes(read(bytes, layout)?);
        Some(Self { bytes, start, offsets: bytes.get(layout..)?.get(4..len.into())? })
    }

    /// A field that was left out is 0.
    pub fn byte(self, field: usize) -> Option<u8> {
        self.position(field).map_or(Some(0), |at| self.bytes.get(at).copied())
    }

    /// A vector of numbers of `N` bytes each.
    pub fn numbers<const N: usize>(self, field: usize) -> Option<&'b [[u8; N]]> {
        self.position(field).map_or(Some(&[]), |at| vector(self.bytes, follow(self.bytes, at)?))
    }

    pub fn texts(self, field: usize) -> Option<Vec<&'b str>> {
        self.each(field, |at| str::from_utf8(vector::<1>(self.bytes, at)?.as_flattened()).ok())
    }

    pub fn tables(self, field: usize) -> Option<Vec<Self>> {
        self.each(field, |at| Self::at(self.bytes, at))
    }

    /// What `item` makes of each position that a vector points to.
    fn each<T>(self, field: usize, item: impl Fn(usize) -> Option<T>) -> Option<Vec<T>> {
        let Some(at) = self.position(field) else { return Some(Vec::new()) };
        let start = follow(self.bytes, at)?;
        (1..=vector::<4>(self.bytes, start)?.len()).map(|slot| item(follow(self.bytes, start + 4 * slot)?)).collect()
    }

    fn position(self, field: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(read(self.offsets, 2 * field)?);
        (offset != 0).then(|| self.start + usize::from(offset))
    }
}

fn read<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Where the offset that is stored `at` a position points.
fn follow(bytes: &[u8], at: usize) -> Option<usize> {
    at.checked_add(u32::from_le_bytes(read(bytes, at)?) as usize)
}

fn vector<const N: usize>(bytes: &[u8], start: usize) -> Option<&[[u8; N]]> {
    let len = u32::from_le_bytes(read(bytes, start)?) as usize;
    bytes.get(start + 4..)?.as_chunks().0.get(..len)
}
