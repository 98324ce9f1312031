//! What JAX's `Exported.serialize()` puts around a module: how the function's arguments become those of `main`.

use super::flatbuffer::Table;
use crate::base::{DType, Error, ErrorKind, Result, TensorType, shape};

// The fields of `Exported` in JAX's schema. Argument types are listed in full, or as indices of the distinct types.
const ARGUMENT_TYPES: usize = 3;
const PLATFORMS: usize = 9;
const MODULE: usize = 13;
const KEPT_ARGUMENTS: usize = 15;
const DISTINCT_TYPES: usize = 19;
const ARGUMENT_TYPE_INDICES: usize = 22;

// The fields of its `AbstractValue`.
const SHAPE: usize = 1;
const DTYPE: usize = 2;

/// In the order of the schema's numbers for them.
const DTYPES: [DType; 15] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128, BF16]
};
const THREEFRY_KEY: u8 = 27;
const RBG_KEYS: [u8; 2] = [28, 29];

pub(super) struct Envelope<'b> {
    pub bytecode: &'b [u8],
    /// If there are several, `main` first takes the position of the one that it runs on.
    pub platforms: Vec<&'b str>,
    /// The positions of the arguments that `main` takes. JAX drops those that are not used.
    pub kept: Vec<usize>,
    /// Each argument's sizes, which may be symbols, and its dtype's number.
    arguments: Vec<(Vec<&'b str>, u8)>,
}

impl<'b> Envelope<'b> {
    /// A flatbuffer opens with a small offset, whose last byte is 0. Neither text nor bytecode has a 0 there.
    pub fn may_be(bytes: &[u8]) -> bool {
        bytes.get(3) == Some(&0)
    }

    pub fn open(bytes: &'b [u8]) -> Result<Self> {
        let damaged = || Error::new(ErrorKind::Data, "it is neither StableHLO nor all of what JAX's `serialize` gave");
        Self::read(bytes).ok_or_else(damaged)
    }

    fn read(bytes: &'b [u8]) -> Option<Self> {
        let root = Table::root(bytes)?;
        let distinct = root.tables(DISTINCT_TYPES)?;
        let distinct_at = |&index| distinct.get(u32::from_le_bytes(index) as usize).copied();
        let types = match root.numbers(ARGUMENT_TYPE_INDICES)? {
            [] => root.tables(ARGUMENT_TYPES)?,
            indices => indices.iter().map(distinct_at).collect::<Option<_>>()?,
        };
        let kept: Vec<usize> = root.numbers(KEPT_ARGUMENTS)?.iter().map(|&at| u16::from_le_bytes(at).into()).collect();
        let bytecode = root.numbers::<1>(MODULE)?.as_flattened();
        let arguments = types.iter().map(|ty| Some((ty.texts(SHAPE)?, ty.byte(DTYPE)?))).collect::<Option<_>>()?;
        let is_whole = !bytecode.is_empty() && kept.iter().all(|&at| at < types.len());
        is_whole.then_some(Self { bytecode, platforms: root.texts(PLATFORMS)?, kept, arguments })
    }

    /// A random key is its `u32` words, along one more axis.
    pub fn argument_types(&self) -> Result<Vec<TensorType>> {
        let of = |(position, (sizes, code)): (usize, &(Vec<&str>, u8))| {
            let refused = |fault: &str| Error::new(ErrorKind::Data, format!("argument {position} {fault}"));
            let sizes = sizes.iter().map(|size| size.parse()).collect::<Result<Vec<usize>, _>>().map_err(|_| {
                refused(&format!("has the dynamic shape [{}]", sizes.join(", ")))
                    .help("export it with a number for each size")
            })?;
            match DTYPES.get(usize::from(*code)) {
                Some(&dtype) => Ok(TensorType::new(dtype, &sizes)),
                None if *code == THREEFRY_KEY => Ok(TensorType::new(DType::U32, &shape::join(&[&sizes, &[2]]))),
                None if RBG_KEYS.contains(code) => Ok(TensorType::new(DType::U32, &shape::join(&[&sizes, &[4]]))),
                None => Err(refused("has an element type that is not supported, such as an 8-bit float")),
            }
        };
        self.arguments.iter().enumerate().map(of).collect()
    }
}
