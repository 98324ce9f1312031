//! What a compiled program takes, gives and calls, read from XLA's own `HloModuleProto` of it.
//!
//! This is the program as it will run, so it does not matter how the source spelled a name or encoded a type.

use prost::Message;

use crate::{ElementType, Error, ErrorKind, Result, Shape};

/// XLA's numbers for the types that are not arrays.
const TUPLE: i32 = 13;
const TOKEN: i32 = 17;

/// The ops that wait for the host to send or take data, which it never would.
const TRANSFERS: [&str; 4] = ["infeed", "outfeed", "send", "recv"];

pub(crate) struct Outline {
    instructions: Vec<Instruction>,
    signature: Signature,
}

impl Outline {
    pub fn decode(module_with_config: &[u8]) -> Result<Self> {
        let module = ModuleWithConfig::decode(module_with_config).ok().and_then(|whole| whole.module);
        let Some(Module { computations, signature: Some(signature) }) = module else {
            return Err(Error::new(ErrorKind::Failed, "the plugin does not describe the program that it compiled"));
        };
        Ok(Self { instructions: computations.into_iter().flat_map(|each| each.instructions).collect(), signature })
    }

    pub fn check_self_contained(&self, forbidden_targets: &[&str]) -> Result<()> {
        for Instruction { opcode, custom_call_target } in &self.instructions {
            let target = String::from_utf8_lossy(custom_call_target);
            if let Some(target) = forbidden_targets.iter().find(|&forbidden| target.contains(forbidden)) {
                return Err(Error::invalid(format!("it calls `{target}`, which a loaded module may not")));
            }
            if TRANSFERS.contains(&opcode.as_str()) {
                return Err(Error::invalid(format!("it exchanges data with its host by `{opcode}`")));
            }
        }
        Ok(())
    }

    pub fn parameters(&self) -> Result<Vec<Shape>> {
        arrays("argument", &self.signature.parameters)
    }

    pub fn check_results(&self) -> Result<()> {
        match &self.signature.result {
            Some(tuple) if tuple.element == TUPLE => arrays("result", &tuple.members).map(drop),
            single => arrays("result", single.as_slice()).map(drop),
        }
    }
}

fn arrays(role: &str, types: &[ValueType]) -> Result<Vec<Shape>> {
    let array = |(position, ty): (usize, &ValueType)| {
        let shape = ty.array().map_err(|fault| Error::invalid(format!("{role} {position} {fault}")))?;
        shape.bytes().map(|_| shape)
    };
    types.iter().enumerate().map(array).collect()
}

impl ValueType {
    /// The error says what it is instead of a plain array.
    fn array(&self) -> Result<Shape, &'static str> {
        let element = match self.element {
            // Up to here, XLA and PJRT number the types alike.
            code @ ..=12 => ElementType::from_code(code).ok_or("has no element type")?,
            15 => ElementType::C64,
            16 => ElementType::BF16,
            18 => ElementType::C128,
            TUPLE => return Err("is a tuple, not an array"),
            TOKEN => return Err("is a token, which orders effects such as prints"),
            _ => return Err("has an element type that is not supported, such as an 8-bit float or a 4-bit integer"),
        };
        let dims = self.dims.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<Vec<_>>>();
        let dims = dims.filter(|_| !self.is_dynamic.contains(&true)).ok_or("has a dynamic shape")?;
        let is_row_major = |layout: &Layout| layout.minor_to_major.iter().copied().eq((0..dims.len() as i64).rev());
        match self.layout.as_ref().is_none_or(is_row_major) {
            true => Ok(Shape::new(element, &dims)),
            false => Err("has a layout that is not row-major"),
        }
    }
}

#[derive(Message)]
struct ModuleWithConfig {
    #[prost(message, optional, tag = "1")]
    module: Option<Module>,
}

#[derive(Message)]
struct Module {
    #[prost(message, repeated, tag = "3")]
    computations: Vec<Computation>,
    #[prost(message, optional, tag = "4")]
    signature: Option<Signature>,
}

#[derive(Message)]
struct Computation {
    #[prost(message, repeated, tag = "2")]
    instructions: Vec<Instruction>,
}

#[derive(Message)]
struct Instruction {
    #[prost(string, tag = "2")]
    opcode: String,
    #[prost(bytes, tag = "28")]
    custom_call_target: Vec<u8>,
}

#[derive(Message)]
struct Signature {
    #[prost(message, repeated, tag = "1")]
    parameters: Vec<ValueType>,
    #[prost(message, optional, tag = "2")]
    result: Option<ValueType>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int32, tag = "2")]
    element: i32,
    #[prost(int64, repeated, tag = "3")]
    dims: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    members: Vec<ValueType>,
    #[prost(message, optional, tag = "5")]
    layout: Option<Layout>,
    #[prost(bool, repeated, tag = "6")]
    is_dynamic: Vec<bool>,
}

#[derive(Message)]
struct Layout {
    #[prost(int64, repeated, tag = "1")]
    minor_to_major: Vec<i64>,
}
