//! One module's text, written an op at a time.

use std::fmt::{Display, Write};
use std::ops::Range;

use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use super::{list, quoted, tensor_type};
use crate::base::{Location, TensorType};

/// Writes the body of `main`. Values are numbered in the order they are made.
#[derive(Default)]
pub(crate) struct Writer {
    text: String,
    types: Vec<TensorType>,
    locations: IndexSet<Location>,
    depth: usize,
}

/// A finished region, to be given to the op that owns it.
pub(crate) struct Region(String);

/// What surrounds the body: `main`'s parameters and results, each with its attributes.
#[derive(Default)]
pub(crate) struct Signature {
    pub parameters: Vec<(u32, Vec<String>)>,
    pub results: Vec<(u32, Vec<String>)>,
    /// Attributes of the module.
    pub attributes: Vec<String>,
    /// Declarations that come before `main`.
    pub declarations: String,
}

impl Writer {
    pub fn ty(&self, value: u32) -> &TensorType {
        &self.types[value as usize]
    }

    /// Numbers new values, for parameters or results.
    pub fn values(&mut self, types: &[TensorType]) -> Range<u32> {
        let first = self.types.len() as u32;
        self.types.extend_from_slice(types);
        first..self.types.len() as u32
    }

    /// Appends the op `name`, such as `stablehlo.add`.
    pub fn op(
        &mut self,
        name: &str,
        args: &[u32],
        attributes: &str,
        regions: &[Region],
        results: &[TensorType],
        at: Location,
    ) -> Range<u32> {
        let values = self.values(results);
        let location = self.locations.insert_full(at).0;
        let assigned = if results.is_empty() { String::new() } else { names(values.clone()) + " = " };
        let regions =
            if regions.is_empty() { String::new() } else { format!(" ({})", list(regions.iter().map(|r| &r.0))) };
        let attributes = if attributes.is_empty() { String::new() } else { format!(" {{{attributes}}}") };
        let (from, to) = (self.types_of(args.iter().copied()), self.types_of(values.clone()));
        let (indent, args) = (self.indent(), names(args.iter().copied()));
        let _ = writeln!(
            self.text,
            "{:indent$}{assigned}\"{name}\"({args}){regions}{attributes} : ({from}) -> ({to}){LOCATION}{location})",
            ""
        );
        values
    }

    /// Starts a region. Its ops follow, and then `close_region` with the text returned here.
    pub fn open_region(&mut self, parameters: &[TensorType]) -> (String, Range<u32>) {
        let values = self.values(parameters);
        let declared = list(values.clone().map(|value| format!("%{value}: {}", tensor_type(self.ty(value)))));
        let header = format!("{{ ^entry({declared}):\n");
        self.depth += 1;
        (std::mem::replace(&mut self.text, header), values)
    }

    pub fn close_region(&mut self, outer: String, results: &[u32], at: Location) -> Region {
        self.op("stablehlo.return", results, "", &[], &[], at);
        self.depth -= 1;
        let inner = std::mem::replace(&mut self.text, outer);
        Region(format!("{inner}{:1$}}}", "", self.indent()))
    }

    /// The whole module.
    pub fn finish(self, signature: &Signature) -> String {
        let typed = |(value, attributes): &(u32, Vec<String>)| match attributes.as_slice() {
            [] => tensor_type(self.ty(*value)).to_string(),
            _ => format!("{} {{{}}}", tensor_type(self.ty(*value)), list(attributes)),
        };
        let parameters =
            list(signature.parameters.iter().map(|parameter| format!("%{}: {}", parameter.0, typed(parameter))));
        let results = || signature.results.iter().map(|result| result.0);
        let mut text = format!(
            "module @tracewright attributes {{{}}} {{\n{}  func.func public @main({parameters}) -> ({}) {{\n{}    \
             \"func.return\"({}) : ({}) -> ()\n  }}\n}}\n",
            list(&signature.attributes),
            signature.declarations,
            list(signature.results.iter().map(typed)),
            self.text,
            names(results()),
            self.types_of(results()),
        );
        for (index, at) in self.locations.iter().enumerate() {
            let _ = writeln!(text, "#at{index} = loc({}:{}:{})", quoted(at.file()), at.line(), at.column());
        }
        text
    }

    fn types_of(&self, values: impl Iterator<Item = u32>) -> String {
        list(values.map(|value| tensor_type(self.ty(value))))
    }

    fn indent(&self) -> usize {
        4 + 2 * self.depth
    }
}

const LOCATION: &str = " loc(#at";

/// A digest of a module's text less its source locations, so that moving code does not cost a compile.
pub(crate) fn digest(text: &str) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for line in text.lines().filter(|line| !line.starts_with("#at")) {
        hasher.update(line.rsplit_once(LOCATION).map_or(line, |(code, _)| code));
        hasher.update("\n");
    }
    hasher.finalize().into()
}

fn names(values: impl Iterator<Item = impl Display>) -> String {
    list(values.map(|value| format!("%{value}")))
}
