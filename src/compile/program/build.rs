//! The pipeline from a graph to a program: checks, passes, the choice of memory for results, and lowering.

use indexmap::IndexSet;
use once_cell::sync::OnceCell;

use super::{Program, Source};
use crate::base::{Placement, Result, config};
use crate::compile::headroom::Headroom;
use crate::compile::{Compiled, Donation, aliases, options, site};
use crate::ir::{Graph, replay};
use crate::ops::{Compiler, Id};
use crate::passes::checks::{self, Separated};
use crate::passes::{self, Target};
use crate::runtime::{self, Module};
use crate::{cpu, hlo, lower};

/// Up to this many bytes, repeating work for a check ahead of the program costs less than another result does.
const EARLY_BYTES: usize = 64 << 10;

impl Program {
    pub(super) fn new(traced: &Graph, donations: &[Donation]) -> Result<Self> {
        let writes_back = donations.contains(&Donation::UnlessFailed);
        let inputs = traced.input_types().into_iter().zip(donations);
        let written_back =
            inputs.filter(|&(_, &donation)| donation == Donation::UnlessFailed).map(|(ty, _)| ty.bytes());
        // A late check would cost a copy of what is written back. An early one on a device waits for its inputs.
        let early_bytes =
            (writes_back || runs_on_host(traced)?).then(|| written_back.fold(EARLY_BYTES, usize::saturating_add));
        let Separated { graph, early, late } = checks::separate(traced, early_bytes)?;
        // What a failure must leave as it was cannot be overwritten by a program that may fail half-way.
        let may_fail_late = !late.is_empty() || graph.has_effects();
        let allowed =
            |&donation| if may_fail_late && donation == Donation::UnlessFailed { Donation::Never } else { donation };
        Ok(Self {
            early_checks: early,
            late_checks: late.into(),
            writes_back,
            headroom: (writes_back && !may_fail_late).then(Headroom::default),
            ..Self::unchecked(&graph, &Vec::from_iter(donations.iter().map(allowed)))?
        })
    }

    /// The program for any StableHLO consumer, with all of `graph`'s inputs and outputs, and none of its checks.
    pub fn portable(graph: &Graph) -> Result<Self> {
        let graph = &checks::without_checks(graph)?;
        let optimized = site::restore_outputs(passes::optimize(graph, Target::Portable)?, graph)?;
        Self::lowered(optimized, &vec![None; graph.inputs().len()], site::of(graph), Compiler::Any)
    }

    fn unchecked(traced: &Graph, donations: &[Donation]) -> Result<Self> {
        let on_host = runs_on_host(traced)?;
        let optimized = match on_host && config()?.native {
            true => {
                let is_donated =
                    |input: usize| donations.get(input).is_some_and(|&donation| donation != Donation::Never);
                cpu::partition(&passes::optimize(traced, Target::Native { has_nests: cpu::can_emit() })?, &is_donated)?
            }
            false => passes::optimize(traced, Target::Portable)?,
        };
        let optimized = site::restore_outputs(optimized, traced)?;
        let (trimmed, donations) = Self::trimmed(&optimized, donations);
        if trimmed.graph.nodes().len() == 0 {
            return Ok(trimmed);
        }
        let (graph, mut aliases) = aliases::choose(&trimmed.graph, &donations)?;
        let large_overwritten = if on_host { aliases::large_overwritten(&graph, &aliases) } else { Vec::new() };
        let spares = if on_host { aliases::add_spares(&graph, &mut aliases) } else { Vec::new() };
        let with_spares = Graph::build([graph.input_types(), spares.clone()].concat(), |builder, inputs| {
            replay(&graph, builder, inputs.to_vec())
        })?;
        let compiler = if runtime::is_cpu()? { Compiler::XlaCpu } else { Compiler::Any };
        let lowered = Self::lowered(with_spares, &aliases, site::of(traced), compiler)?;
        Ok(Self { graph, reads: trimmed.reads, sources: trimmed.sources, spares, large_overwritten, ..lowered })
    }

    /// `whole` with only the inputs that it reads and its distinct computed outputs, and the donations of those inputs.
    fn trimmed(whole: &Graph, donations: &[Donation]) -> (Self, Vec<Donation>) {
        let positions = IndexSet::<&Id>::from_iter(whole.inputs());
        let mut results = IndexSet::new();
        let source = |output: &Id| {
            positions.get_index_of(output).map_or_else(|| Source::Result(results.insert_full(*output).0), Source::Input)
        };
        let sources: Vec<Source> = whole.outputs().iter().map(source).collect();
        let results = Vec::from_iter(results);
        let needed = whole.needed(&[], &results, true);
        let reads: Vec<bool> = whole.inputs().iter().map(|input| needed[input.index()]).collect();
        let returned = whole.marks(whole.outputs());
        let with_donation = |(position, &input): (usize, &Id)| {
            (input, donations.get(position).copied().filter(|_| !returned[input.index()]).unwrap_or(Donation::Never))
        };
        let (inputs, donations): (Vec<Id>, Vec<Donation>) =
            whole.inputs().iter().enumerate().filter(|&(position, _)| reads[position]).map(with_donation).unzip();
        let sources = (sources.len() != results.len()).then_some(sources);
        (Self { reads, sources, ..Self::uncompiled(whole.extract_with_effects(&inputs, &results)) }, donations)
    }

    fn lowered(graph: Graph, aliases: &[Option<usize>], site: Placement, compiler: Compiler) -> Result<Self> {
        let fenced = passes::fenced(&graph)?;
        let overrides = if compiler == Compiler::XlaCpu { options::for_cpu(&fenced) } else { Vec::new() };
        let lower::Module { text, inputs, outputs, host_ops } = lower::module(&fenced, aliases, &site, compiler)?;
        let aliased = (0..inputs.len()).map(|input| aliases.get(input).is_some_and(Option::is_some)).collect();
        let module = Module { digest: hlo::digest(&text), text, inputs, outputs, site, aliased, overrides };
        Ok(Self { compiled: Some(Compiled::new(module)), host_ops, ..Self::uncompiled(graph) })
    }

    fn uncompiled(graph: Graph) -> Self {
        Self {
            reads: vec![true; graph.inputs().len()],
            graph,
            sources: None,
            compiled: None,
            spares: Vec::new(),
            large_overwritten: Vec::new(),
            host_ops: Vec::new(),
            host_calls: OnceCell::new(),
            early_checks: Default::default(),
            late_checks: Default::default(),
            writes_back: false,
            headroom: None,
        }
    }
}

fn runs_on_host(graph: &Graph) -> Result<bool> {
    Ok(site::of(graph) == Placement::Host && runtime::host_is_device()?)
}
