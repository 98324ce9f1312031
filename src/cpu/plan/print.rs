//! A program for the host as text: who runs each op and why, and the steps of each plan.

use std::fmt::{self, Write};

use super::{Compiled, Plan, Runnable, Work};
use crate::base::Result;
use crate::cpu::buffers::Home;
use crate::cpu::partition::why_left_to_xla;
use crate::cpu::steps::{Call, Kernel};
use crate::ir::Graph;
use crate::ops::Class;

pub(crate) fn explain(graph: &Graph) -> Result<String> {
    let mut text = String::new();
    for node in graph.nodes().filter(|node| !matches!(node.op.class(), Class::Source | Class::View)) {
        let results = list(node.results().map(|result| format!("%{}: {}", result.0, graph.ty(result))));
        match node.op.nested() {
            Some(op) if op.is_native() => {
                text += &format!("native, for {results}\n{}", indented(&Plan::new(op)?.to_string()));
            }
            nested => {
                text += &format!("XLA, {} for {results}: {}\n", node.op.name(), why_left_to_xla(graph, node));
                for body in nested.iter().flat_map(|op| &op.bodies) {
                    text += &indented(&explain(body)?);
                }
            }
        }
    }
    Ok(text)
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn indented(text: &str) -> String {
    text.lines().fold(String::new(), |all, line| all + "  " + line + "\n")
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = (0..self.buffers.len()).filter_map(|buffer| match self.buffers[buffer].home {
            _ if self.buffers[buffer].owner != buffer => {
                Some(format!("b{buffer} is written over b{}", self.buffers[buffer].owner))
            }
            Some(Home::Input(position)) => Some(format!("b{buffer} is input {position}")),
            Some(Home::Output(position)) => Some(format!("b{buffer} is output {position}")),
            _ => None,
        });
        writeln!(f, "{}", list(given))?;
        for step in &self.steps {
            match step {
                Runnable::Nest(compiled, _) => writeln!(f, "{compiled}")?,
                Runnable::Call(call) | Runnable::Move { call, .. } => write!(f, "{call}")?,
                Runnable::Tiled(tiled) => {
                    let tiling = tiled.tiling;
                    writeln!(
                        f,
                        "band of {} units, in tiles of {} and {} tasks",
                        tiling.units, tiling.tile, tiling.tasks
                    )?;
                    let mut stages = tiled.product.iter().map(|product| product.call.to_string()).collect::<String>();
                    for (work, ..) in &tiled.stages {
                        match work {
                            Work::Nest(compiled) => writeln!(stages, "{compiled}")?,
                            Work::Rows(call) => write!(stages, "{call}")?,
                        }
                    }
                    f.write_str(&indented(&stages))?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.nest.to_string();
        let (head, body) = text.split_once('\n').expect("a nest stores something");
        write!(f, "{head}, {}\n{body}", self.schedule)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.kernel {
            Kernel::Primitive(op) => op.name(),
            Kernel::Copy => "copy",
            Kernel::PermutedProduct(_) => "permuted matmul",
            Kernel::Control(form, _) => form.name(),
        };
        let results = list(self.results.iter().map(|buffer| format!("b{buffer}")));
        let args = list(self.args.iter().map(|arg| format!("b{}: {}", arg.buffer, arg.layout.ty())));
        writeln!(f, "{results} = {name}({args})")?;
        let Kernel::Control(_, bodies) = &self.kernel else { return Ok(()) };
        bodies.iter().try_for_each(|body| f.write_str(&indented(&body.to_string())))
    }
}
