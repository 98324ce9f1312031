//! Writing ONNX files, field by field.

#![allow(dead_code, reason = "each test target uses a part")]

use prost::encoding::encode_varint;
use tracewright::prelude::*;

/// NumPy's name, ONNX's code and the dtype.
pub const DTYPES: [(&str, i64, DType); 13] = [
    ("float32", 1, DType::F32),
    ("uint8", 2, DType::U8),
    ("int8", 3, DType::I8),
    ("uint16", 4, DType::U16),
    ("int16", 5, DType::I16),
    ("int32", 6, DType::I32),
    ("int64", 7, DType::I64),
    ("bool", 9, DType::Bool),
    ("float16", 10, DType::F16),
    ("float64", 11, DType::F64),
    ("uint32", 12, DType::U32),
    ("uint64", 13, DType::U64),
    ("bfloat16", 16, DType::BF16),
];

/// A protocol buffer.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Message {
    pub fn int(mut self, field: u64, value: i64) -> Self {
        encode_varint(field << 3, &mut self.0);
        encode_varint(value as u64, &mut self.0);
        self
    }

    pub fn float(mut self, field: u64, value: f32) -> Self {
        encode_varint(field << 3 | 5, &mut self.0);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        encode_varint(field << 3 | 2, &mut self.0);
        encode_varint(value.as_ref().len() as u64, &mut self.0);
        self.0.extend(value.as_ref());
        self
    }

    pub fn each(self, field: u64, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        values.into_iter().fold(self, |message, value| message.bytes(field, value))
    }

    /// Gives a node an attribute of this `kind`.
    pub fn attribute(self, name: &str, kind: i64, value: Message) -> Self {
        self.bytes(5, value.bytes(1, name).int(20, kind))
    }

    pub fn with_int(self, name: &str, value: i64) -> Self {
        self.attribute(name, 2, Self::default().int(3, value))
    }

    pub fn with_ints(self, name: &str, values: &[i64]) -> Self {
        self.attribute(name, 7, values.iter().fold(Self::default(), |list, &value| list.int(8, value)))
    }

    pub fn with_graph(self, name: &str, graph: Message) -> Self {
        self.attribute(name, 5, Self::default().bytes(6, graph))
    }

    /// Gives a graph an initializer.
    pub fn holding(self, name: &str, value: impl Into<Tensor>) -> Self {
        let value = value.into();
        let unsigned = [DType::U8, DType::U16, DType::U32, DType::U64][value.dtype().size().ilog2() as usize];
        let words = value.bitcast(unsigned).cast(DType::U64).to_vec::<u64>().unwrap();
        let raw = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(unsigned.size())));
        let shape = Vec::from_iter(value.shape().iter().map(|&size| size as i64));
        self.bytes(5, stored(name, DTYPES.iter().find(|row| row.2 == value.dtype()).unwrap().1, &shape).bytes(9, raw))
    }
}

/// A tensor that has no data yet.
pub fn stored(name: &str, dtype: i64, shape: &[i64]) -> Message {
    shape.iter().fold(Message::default(), |tensor, &size| tensor.int(1, size)).int(2, dtype).bytes(8, name)
}

/// From `"outputs = Op inputs"`, where `_` is a name that is left out.
pub fn node(line: &str) -> Message {
    let (outputs, rest) = line.split_once('=').unwrap();
    let (op, inputs) = rest.trim().split_once(' ').unwrap_or((rest.trim(), ""));
    let names =
        |list: &str| Vec::from_iter(list.split_whitespace().map(|name| if name == "_" { "" } else { name }.to_owned()));
    Message::default().each(1, names(inputs)).each(2, names(outputs)).bytes(4, op)
}

/// With inputs and outputs of any type.
pub fn graph(inputs: &str, nodes: impl IntoIterator<Item = Message>, outputs: &str) -> Message {
    let ports = |names: &str| Vec::from_iter(names.split_whitespace().map(|name| Message::default().bytes(1, name)));
    Message::default().each(1, nodes).each(11, ports(inputs)).each(12, ports(outputs))
}

pub fn model(opset: i64, graph: Message) -> Message {
    Message::default().bytes(7, graph).bytes(8, Message::default().int(2, opset))
}
