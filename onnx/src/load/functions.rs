//! Writing out the calls of a model's own functions.

use std::collections::HashMap;

use prost::Message;
use tracewright::Result;

use super::proto::{Attribute, Function, Graph, Node};
use crate::ensure;

/// Functions that call each other can make a small file a huge graph.
const MOST_BYTES: usize = 256 << 20;
const MOST_NODES: usize = 500_000;
/// Of calls and subgraphs together.
const DEEPEST: usize = 64;

pub(super) fn inline(graph: &mut Graph, functions: &[Function]) -> Result<()> {
    let by_name = functions
        .iter()
        .map(|function| ([&function.domain, &function.name, &function.overload].map(String::as_str), function));
    let mut inliner = Inliner { functions: by_name.collect(), nodes: 0, bytes: 0 };
    graph.nodes = inliner.expanded(std::mem::take(&mut graph.nodes), 0)?;
    Ok(())
}

struct Inliner<'a> {
    functions: HashMap<[&'a str; 3], &'a Function>,
    /// What the calls so far have made.
    nodes: usize,
    bytes: usize,
}

impl Inliner<'_> {
    fn expanded(&mut self, nodes: Vec<Node>, depth: usize) -> Result<Vec<Node>> {
        ensure!(depth <= DEEPEST, "its functions call themselves, or nest over {DEEPEST} deep");
        let mut expanded = Vec::new();
        for mut node in nodes {
            let functions: &HashMap<[&str; 3], _> = &self.functions;
            if let Some(&function) = functions.get(&[&node.domain, &node.op, &node.overload].map(String::as_str)) {
                let body = self.body(function, &node)?;
                expanded.extend(self.expanded(body, depth + 1)?);
                continue;
            }
            for graph in node.subgraphs() {
                graph.nodes = self.expanded(std::mem::take(&mut graph.nodes), depth + 1)?;
            }
            expanded.push(node);
        }
        Ok(expanded)
    }

    fn body(&mut self, function: &Function, call: &Node) -> Result<Vec<Node>> {
        self.spend(1, function.encoded_len())?;
        // An input that the call leaves out is left out in the body too.
        let given = call.inputs.iter().map(String::as_str).chain(std::iter::repeat(""));
        let inputs = function.inputs.iter().map(String::as_str).zip(given).collect();
        let site = Site { function, call, inputs, prefix: format!("{}#{}/", function.name, self.nodes) };
        let mut body = function.nodes.clone();
        body.iter_mut().try_for_each(|node| self.adapt(node, &site))?;
        for (inner, outer) in function.outputs.iter().zip(&call.outputs).filter(|(_, outer)| !outer.is_empty()) {
            body.push(Node {
                op: "Identity".into(),
                inputs: vec![site.name(inner)],
                outputs: vec![outer.clone()],
                ..Node::default()
            });
        }
        Ok(body)
    }

    fn adapt(&mut self, node: &mut Node, site: &Site) -> Result<()> {
        self.spend(1, 0)?;
        node.inputs.iter_mut().chain(&mut node.outputs).try_for_each(|name| self.rename(name, site))?;
        for graph in node.subgraphs() {
            let declared = graph.inputs.iter_mut().chain(&mut graph.outputs).map(|info| &mut info.name);
            let initialized = graph.initializers.iter_mut().map(|tensor| &mut tensor.name);
            declared.chain(initialized).try_for_each(|name| self.rename(name, site))?;
            graph.nodes.iter_mut().try_for_each(|node| self.adapt(node, site))?;
        }
        for attribute in std::mem::take(&mut node.attributes) {
            if attribute.reference.is_empty() {
                node.attributes.push(attribute);
            } else if let Some(given) = site.attribute(&attribute.reference) {
                self.spend(0, given.encoded_len())?;
                node.attributes.push(Attribute { name: attribute.name, ..given.clone() });
            }
        }
        Ok(())
    }

    fn rename(&mut self, name: &mut String, site: &Site) -> Result<()> {
        *name = site.name(name);
        self.spend(0, name.len() + size_of::<String>())
    }

    fn spend(&mut self, nodes: usize, bytes: usize) -> Result<()> {
        self.nodes += nodes;
        self.bytes += bytes;
        ensure!(
            self.nodes <= MOST_NODES && self.bytes <= MOST_BYTES,
            "its functions make over {MOST_NODES} nodes, or {MOST_BYTES} bytes"
        );
        Ok(())
    }
}

/// One call of a function.
struct Site<'a> {
    function: &'a Function,
    call: &'a Node,
    inputs: HashMap<&'a str, &'a str>,
    /// Keeps this call's own values apart from all others.
    prefix: String,
}

impl Site<'_> {
    fn name(&self, inner: &str) -> String {
        match self.inputs.get(inner) {
            Some(&outer) => outer.into(),
            None if inner.is_empty() => String::new(),
            None => format!("{}{inner}", self.prefix),
        }
    }

    fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.call.attributes.iter().chain(&self.function.defaults).find(|attribute| attribute.name == name)
    }
}
