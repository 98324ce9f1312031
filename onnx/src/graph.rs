//! A graph that has been checked: its ops are known, and its nodes are in an order that they can run in.

use std::collections::BTreeMap;
use std::fmt;

use tracewright::Tensor;

use crate::ops::Op;

pub(crate) struct Graph {
    pub inputs: Vec<String>,
    pub constants: BTreeMap<String, Tensor>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
    /// The values of the graphs around it that it uses.
    pub captures: Vec<String>,
}

pub(crate) struct Node {
    pub op: &'static Op,
    pub opset: i64,
    /// Its own name, or else that of its first output.
    pub name: String,
    /// An empty name is an input or output that is left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: BTreeMap<String, Attribute>,
}

pub(crate) enum Attribute {
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Tensor),
    Graph(Graph),
}

impl Node {
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes
            .values()
            .filter_map(|attribute| if let Attribute::Graph(graph) = attribute { Some(graph) } else { None })
    }

    /// Its inputs, and what its subgraphs capture.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        let names = self.inputs.iter().chain(self.subgraphs().flat_map(|graph| &graph.captures));
        names.map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attribute::Ints(values) = self.attributes.get(name)? { Some(values) } else { None }
    }

    pub fn floats(&self, name: &str) -> Option<&[f32]> {
        if let Attribute::Floats(values) = self.attributes.get(name)? { Some(values) } else { None }
    }

    pub fn texts(&self, name: &str) -> Option<&[String]> {
        if let Attribute::Texts(values) = self.attributes.get(name)? { Some(values) } else { None }
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.ints(name).and_then(<[_]>::first).map_or(default, |&value| value)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.floats(name).and_then(<[_]>::first).map_or(default, |&value| value.into())
    }

    pub fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.texts(name).and_then(<[_]>::first).map_or(default, String::as_str)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.op.name, self.name)
    }
}
