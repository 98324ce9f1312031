//! Graphs as text and as DOT.

use std::fmt::{self, Write};

use super::{Form, Graph, Node, Op};
use crate::hlo::list;
use crate::ops::Id;

/// One line for each op, with subgraphs indented below it. The alternate form adds source locations.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, 0)
    }
}

impl Graph {
    fn print(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        writeln!(f, "{:indent$}({}) {{", "", self.declared(self.inputs().iter().copied()))?;
        for node in self.nodes() {
            let assigned =
                if node.results().len() == 0 { String::new() } else { self.declared(node.results()) + " = " };
            write!(f, "{:indent$}  {assigned}{}({})", "", label(node), names(&node.args))?;
            if f.alternate() {
                write!(f, "  // {}", node.at)?;
            }
            writeln!(f)?;
            node.op.nested().iter().flat_map(|op| &op.bodies).try_for_each(|body| body.print(f, indent + 4))?;
        }
        writeln!(f, "{0:indent$}  return {1}\n{0:indent$}}}", "", names(self.outputs()))
    }

    fn declared(&self, values: impl Iterator<Item = Id>) -> String {
        list(values.map(|value| format!("%{}: {}", value.0, self.ty(value))))
    }

    /// The graph for Graphviz, with a cluster for each subgraph.
    pub fn dot(&self) -> String {
        let mut text = String::from("digraph {\n  node [shape=box]\n");
        self.write_dot(&mut text, "g").expect("a string takes any text");
        text + "}\n"
    }

    fn write_dot(&self, out: &mut String, prefix: &str) -> fmt::Result {
        let source =
            |value: Id| self.source(value).map_or(format!("{prefix}_in{}", value.0), |node| format!("{prefix}_{node}"));
        let quoted =
            |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
        for &input in self.inputs() {
            writeln!(out, "  {} [shape=ellipse label={}]", source(input), quoted(self.declared([input].into_iter())))?;
        }
        for (position, node) in self.nodes().enumerate() {
            let (name, text) =
                (format!("{prefix}_{position}"), format!("{}\n{}", label(node), self.declared(node.results())));
            writeln!(out, "  {name} [label={} tooltip={}]", quoted(text), quoted(node.at.to_string()))?;
            node.args.iter().try_for_each(|&arg| writeln!(out, "  {} -> {name}", source(arg)))?;
            for (index, body) in node.op.nested().iter().flat_map(|op| &op.bodies).enumerate() {
                writeln!(out, "  subgraph cluster_{name}_{index} {{")?;
                body.write_dot(out, &format!("{name}_{index}"))?;
                writeln!(out, "  }}\n  {name}_{index}_out -> {name} [style=dashed]")?;
            }
        }
        writeln!(out, "  {prefix}_out [shape=ellipse label=\"return\"]")?;
        self.outputs().iter().try_for_each(|&output| writeln!(out, "  {} -> {prefix}_out", source(output)))
    }
}

/// The op's name, and its attributes if it has any.
fn label(node: &Node) -> String {
    let debug = match &node.op {
        Op::Primitive(op) => format!("{op:?}"),
        Op::Nested(op) => match op.form {
            Form::Scan(scan) => format!("{scan:?}"),
            form => format!("{form:?}"),
        },
    };
    match debug.find(['(', '{']) {
        Some(start) => format!("{}<{}>", node.op.name(), debug[start + 1..debug.len() - 1].trim()),
        None => node.op.name().into(),
    }
}

fn names(values: &[Id]) -> String {
    list(values.iter().map(|value| format!("%{}", value.0)))
}
