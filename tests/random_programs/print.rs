//! A program as text that is close to the Rust that it stands for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use tracewright::prelude::*;

use crate::draw::Draw;
use crate::program::{Action, Block, Form, MOST_TURNS, Program, Scope, Semantics, Step, Var};
use crate::row::Row;

/// The most elements of an input that are shown.
const SHOWN: usize = 40;

/// Each op's expression with its settings filled in, which only a run can tell.
#[derive(Default)]
struct Expressions(RefCell<BTreeMap<Var, String>>);

impl Semantics for Expressions {
    fn op(&self, step: &Step, row: &Row, seed: u64, scope: &Scope) -> Tensor {
        let mut draw = Draw::new(seed);
        let result = (row.apply)(&mut draw, &scope.get(&step.operands));
        let mut names = draw.notes;
        names.extend(row.operands.iter().zip(&step.operands).map(|(&name, var)| (name, format!("v{var}"))));
        let text = format!("{}; // {}{:?}", substituted(&row.name(), &names), result.dtype(), result.shape());
        self.0.borrow_mut().insert(step.results[0], text);
        result
    }
}

/// `text` with these names replaced, except where one is a method's.
fn substituted(text: &str, names: &[(&str, String)]) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut filled = String::new();
    for piece in text.split_inclusive(|c| !is_in_name(c)) {
        let word = piece.trim_end_matches(|c| !is_in_name(c));
        let value = names.iter().find(|(name, _)| *name == word && !piece.ends_with('('));
        filled += value.map_or(word, |(_, value)| value);
        filled += &piece[word.len()..];
    }
    filled
}

fn list(vars: &[Var]) -> String {
    format!("[{}]", vars.iter().map(|var| format!("v{var}")).collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for input in &self.inputs {
            let x = &input.value;
            let shown = x.flatten().i(..x.size().min(SHOWN));
            let values = format!("{shown}").split_whitespace().collect::<Vec<_>>().join(" ");
            let rest = if x.size() > SHOWN { " .." } else { "" };
            writeln!(f, "let v{}: {}{:?} = {values}{rest}; // {:?}", input.var, x.dtype(), x.shape(), input.passing)?;
        }
        let expressions = Expressions::default();
        // Lazy mode visits both branches and every loop's body, and computes nothing.
        if let Err(error) = catch(|| lazy(|| self.run(&expressions, self.input_values()))) {
            writeln!(f, "// recording it fails: {error}")?;
        }
        write_block(f, &self.body, &expressions.0.borrow(), "")
    }
}

fn write_block(f: &mut fmt::Formatter, block: &Block, texts: &BTreeMap<Var, String>, indent: &str) -> fmt::Result {
    for step in &block.steps {
        match &step.action {
            Action::Op(row, _) => {
                let result = step.results[0];
                writeln!(f, "{indent}let v{result} = {}", texts.get(&result).map_or(row.text, String::as_str))?;
            }
            Action::Nested(form, blocks) => {
                let name = match form {
                    Form::While => format!("while_loop /* at most {MOST_TURNS} turns */"),
                    _ => format!("{form:?}").to_lowercase(),
                };
                write!(f, "{indent}let {} = {name}({}", list(&step.results), list(&step.operands))?;
                for inner in blocks {
                    writeln!(f, ", |{}| {{", list(&inner.parameters))?;
                    write_block(f, inner, texts, &format!("{indent}    "))?;
                    write!(f, "{indent}}}")?;
                }
                writeln!(f, ");")?;
            }
        }
    }
    writeln!(f, "{indent}{}", list(&block.results))
}
