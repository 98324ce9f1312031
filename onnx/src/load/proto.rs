//! The fields of ONNX's protocol buffers that are used, under their numbers in the specification.

use prost::Message;
use prost::bytes::Bytes;

/// Rows of `Name { number field: Type = prost's description; }`.
macro_rules! messages {
    ($($Name:ident { $($tag:literal $field:ident: $Type:ty = $($kind:meta),+;)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub(super) struct $Name {
            $(#[prost($($kind),+, tag = $tag)] pub $field: $Type,)*
        }
    )*};
}

messages! {
    Model {
        "7" graph: Option<Graph> = message, optional;
        "8" opsets: Vec<Opset> = message, repeated;
        "25" functions: Vec<Function> = message, repeated;
    }
    Opset {
        "1" domain: String = string;
        "2" version: i64 = int64;
    }
    Function {
        "1" name: String = string;
        "4" inputs: Vec<String> = string, repeated;
        "5" outputs: Vec<String> = string, repeated;
        "7" nodes: Vec<Node> = message, repeated;
        "10" domain: String = string;
        "11" defaults: Vec<Attribute> = message, repeated;
        "13" overload: String = string;
    }
    Graph {
        "1" nodes: Vec<Node> = message, repeated;
        "5" initializers: Vec<Tensor> = message, repeated;
        "11" inputs: Vec<ValueInfo> = message, repeated;
        "12" outputs: Vec<ValueInfo> = message, repeated;
        "15" sparse_initializers: Vec<Bytes> = bytes = "bytes", repeated;
    }
    Node {
        "1" inputs: Vec<String> = string, repeated;
        "2" outputs: Vec<String> = string, repeated;
        "3" name: String = string;
        "4" op: String = string;
        "5" attributes: Vec<Attribute> = message, repeated;
        "7" domain: String = string;
        "8" overload: String = string;
    }
    Attribute {
        "1" name: String = string;
        "2" float: f32 = float;
        "3" int: i64 = int64;
        "4" text: Bytes = bytes = "bytes";
        "5" tensor: Option<Box<Tensor>> = message, optional, boxed;
        "6" graph: Option<Box<Graph>> = message, optional, boxed;
        "7" floats: Vec<f32> = float, repeated;
        "8" ints: Vec<i64> = int64, repeated;
        "9" texts: Vec<Bytes> = bytes = "bytes", repeated;
        "20" kind: i32 = int32;
        "21" reference: String = string;
    }
    Tensor {
        "1" shape: Vec<i64> = int64, repeated;
        "2" dtype: i32 = int32;
        "4" floats: Vec<f32> = float, repeated;
        "5" words: Vec<i32> = int32, repeated;
        "7" longs: Vec<i64> = int64, repeated;
        "8" name: String = string;
        "9" raw: Bytes = bytes = "bytes";
        "10" doubles: Vec<f64> = double, repeated;
        "11" unsigned: Vec<u64> = uint64, repeated;
        "13" external: Vec<Entry> = message, repeated;
        "14" is_external: bool = bool;
    }
    Entry {
        "1" key: String = string;
        "2" value: String = string;
    }
    ValueInfo {
        "1" name: String = string;
        "2" ty: Option<Type> = message, optional;
    }
    Type {
        "1" tensor: Option<TensorType> = message, optional;
    }
    TensorType {
        "1" dtype: i32 = int32;
        "2" shape: Option<Shape> = message, optional;
    }
    Shape {
        "1" dimensions: Vec<Dimension> = message, repeated;
    }
    Dimension {
        "1" size: Option<i64> = int64, optional;
        "2" name: String = string;
    }
}

pub(super) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Node {
    pub fn subgraphs(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attributes.iter_mut().filter_map(|attribute| attribute.graph.as_deref_mut())
    }
}
