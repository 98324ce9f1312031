//! The pipeline from a graph to something that runs: passes, lowering, and the table of host calls.

mod run;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indexmap::{IndexMap, IndexSet};
use once_cell::sync::OnceCell;

use super::headroom::Headroom;
use super::{Compiled, Counters, Donation, aliases, host_calls, options, site};
use crate::base::{Placement, Result, TensorType, config};
use crate::ir::{Builder, Graph, Op, replay};
use crate::ops::{HostCall, Id};
use crate::passes::checks::{self, Early, EarlyChecks, Numbered, Separated};
use crate::passes::{self, Target};
use crate::runtime::{self, Executable, Flag, Module};
use crate::{hlo, lower};

/// How many programs are kept for graphs that may come again, and how many ops in all.
const PROGRAMS: usize = 256;
const OPS: usize = 1 << 20;

/// From this many bytes on, a result goes into recycled memory. What XLA allocates returns to the system when it is freed,
/// and faulting it in again can cost more than the program.
const SPARE_FROM: usize = 64 << 10;

pub(crate) struct Program {
    /// After the passes, with the inputs that it reads and its distinct computed outputs.
    graph: Graph,
    reads: Vec<bool>,
    /// Absent if the outputs are just the results.
    sources: Option<Vec<Source>>,
    /// Absent if there is nothing to compute.
    compiled: Option<Arc<Compiled>>,
    /// The types of the results that are written into memory from our allocator, which follows the inputs.
    spares: Vec<TensorType>,
    host_ops: Vec<Op>,
    host_calls: OnceCell<host_calls::Table>,
    early_checks: Option<EarlyChecks>,
    /// If there are any, the last result is their status.
    late_checks: Arc<Numbered>,
    /// Whether the caller has `&mut` arguments, and so must know of a failure before it replaces them.
    writes_back: bool,
    /// Present if the program overwrites those.
    headroom: Option<Headroom>,
}

/// Where an output of the traced graph comes from.
pub(crate) enum Source {
    Input(usize),
    Result(usize),
}

impl Program {
    /// The program that runs `graph` here. Its first inputs may be overwritten as `donations` allow.
    pub fn cached(graph: &Graph, donations: &[Donation]) -> Result<Arc<Self>> {
        if graph.has_effects() {
            // A program that holds the user's closures is kept by its graph alone, so that they are dropped with that.
            let key: Vec<bool> = donations.iter().flat_map(|&given| [1, 2].map(|bit| given as u8 & bit != 0)).collect();
            let own = || calls_closures(graph).then(|| Self::new(graph, donations).map(Arc::new)).transpose();
            if let Some(program) = graph.derived(&key, own)? {
                return Ok(program);
            }
        }
        type Programs = IndexMap<([u8; 32], Vec<Donation>), Arc<Program>>;
        static KEPT: LazyLock<Mutex<Programs>> = LazyLock::new(Mutex::default);
        let (key, kept) =
            ((*graph.digest(), donations.to_vec()), || KEPT.lock().unwrap_or_else(PoisonError::into_inner));
        let mut programs = kept();
        if let Some(position) = programs.get_index_of(&key) {
            let last = programs.len() - 1;
            programs.move_index(position, last);
            return Ok(programs[last].clone());
        }
        drop(programs);
        let (program, mut programs) = (Arc::new(Self::new(graph, donations)?), kept());
        let mut evicted = Vec::new();
        while programs.len() >= PROGRAMS
            || programs.values().map(|program| program.graph.op_count()).sum::<usize>() > OPS
        {
            evicted.extend(programs.shift_remove_index(0));
        }
        programs.insert(key, program.clone());
        // Dropping the evicted programs takes a while, so other threads go on first.
        drop(programs);
        Ok(program)
    }

    fn new(traced: &Graph, donations: &[Donation]) -> Result<Self> {
        let writes_back = donations.contains(&Donation::UnlessFailed);
        let early = match writes_back {
            true => Early::WherePossible,
            false if site::of(traced) == Placement::Host && runtime::host_is_device()? => Early::WhereFaster,
            false => Early::None,
        };
        let Separated { graph, early, late } = checks::separate(traced, early)?;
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

    fn unchecked(traced: &Graph, donations: &[Donation]) -> Result<Self> {
        let site = site::of(traced);
        let native = config()?.native && site == Placement::Host && runtime::host_is_device()?;
        let whole = passes::optimize(traced, if native { Target::Native } else { Target::Portable })?;
        let whole = site::restore_outputs(whole, traced)?;

        let (mut results, positions) = (IndexSet::new(), IndexSet::<&Id>::from_iter(whole.inputs()));
        let mut source = |output: &Id| {
            positions.get_index_of(output).map_or_else(|| Source::Result(results.insert_full(*output).0), Source::Input)
        };
        let sources: Vec<Source> = whole.outputs().iter().map(&mut source).collect();
        let results = Vec::from_iter(results);
        let needed = whole.needed(&[], &results, true);
        let reads: Vec<bool> = whole.inputs().iter().map(|input| needed[input.index()]).collect();
        let returned = whole.marks(whole.outputs());
        let read = || whole.inputs().iter().enumerate().filter(|&(position, _)| reads[position]);
        let donation = |(position, input): (usize, &Id)| donations.get(position).filter(|_| !returned[input.index()]);
        let spare: Vec<Donation> = read().map(|input| *donation(input).unwrap_or(&Donation::Never)).collect();
        let graph = whole.extract_with_effects(&read().map(|(_, &input)| input).collect::<Vec<_>>(), &results);

        let sources = (sources.len() != results.len()).then_some(sources);
        if graph.nodes().len() == 0 {
            return Ok(Self { reads, sources, ..Self::uncompiled(graph) });
        }
        let (graph, mut aliases) = aliases::choose(&graph, &spare)?;
        let wants_spare = |&output: &usize| {
            graph.ty(graph.outputs()[output]).bytes() >= SPARE_FROM && !aliases.contains(&Some(output))
        };
        let on_cpu = site == Placement::Host && runtime::host_is_device()?;
        let outputs: Vec<usize> = (0..graph.outputs().len()).filter(|output| on_cpu && wants_spare(output)).collect();
        let spares: Vec<TensorType> = outputs.iter().map(|&output| graph.ty(graph.outputs()[output]).clone()).collect();
        aliases.extend(outputs.into_iter().map(Some));
        let with_spares = |builder: &Builder, inputs: &[Id]| replay(&graph, builder, inputs.to_vec());
        let widened = if spares.is_empty() {
            graph.clone()
        } else {
            Graph::build([graph.input_types(), spares.clone()].concat(), with_spares)?
        };
        let options = if runtime::is_cpu()? { options::for_cpu } else { options::none };
        Ok(Self { graph, reads, sources, spares, ..Self::lowered(widened, &aliases, site, options)? })
    }

    /// The program for any StableHLO consumer, with all of `graph`'s inputs and outputs, and none of its checks.
    pub fn portable(graph: &Graph) -> Result<Self> {
        let graph = &checks::without_checks(graph)?;
        let optimized = site::restore_outputs(passes::optimize(graph, Target::Portable)?, graph)?;
        Self::lowered(optimized, &vec![None; graph.inputs().len()], site::of(graph), options::none)
    }

    fn lowered(
        graph: Graph,
        aliases: &[Option<usize>],
        site: Placement,
        options: fn(&Graph) -> Vec<(&'static str, Flag)>,
    ) -> Result<Self> {
        let fenced = passes::fenced(&graph)?;
        let overrides = options(&fenced);
        let lower::Module { text, inputs, outputs, host_ops } = lower::module(&fenced, aliases, &site)?;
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
            host_ops: Vec::new(),
            host_calls: OnceCell::new(),
            early_checks: None,
            late_checks: Arc::default(),
            writes_back: false,
            headroom: None,
        }
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn text(&self) -> &str {
        self.compiled.as_ref().map_or("", |compiled| &compiled.module().text)
    }

    /// For each input of the traced graph, whether `run` takes it.
    #[inline]
    pub fn reads(&self) -> &[bool] {
        &self.reads
    }

    /// Where each output of the traced graph comes from, unless they are just `run`'s results.
    #[inline]
    pub fn sources(&self) -> Option<&[Source]> {
        let status = usize::from(!self.late_checks.is_empty());
        self.sources.as_deref().map(|sources| &sources[..sources.len() - status])
    }

    #[inline]
    pub fn executable(&self, counters: &Counters) -> Result<Option<Arc<Executable>>> {
        self.compiled.as_ref().map(|compiled| compiled.executable(counters)).transpose()
    }

    pub fn compile(&self, counters: &Counters) -> Result<()> {
        self.executable(counters)?;
        self.host_calls().map(drop)
    }

    #[inline]
    fn host_calls(&self) -> Result<Option<&host_calls::Table>> {
        (!self.host_ops.is_empty())
            .then(|| self.host_calls.get_or_try_init(|| host_calls::Table::new(&self.host_ops)))
            .transpose()
    }

    pub fn temporary_bytes(&self, counters: &Counters) -> Result<u64> {
        let native = self.host_calls()?.map_or(0, |table| table.working_bytes) as u64;
        self.executable(counters)?.map_or(Ok(0), |executable| Ok(executable.memory()?.temporary + native))
    }
}

fn calls_closures(graph: &Graph) -> bool {
    graph.nodes().any(|node| match node.op.nested() {
        Some(op) => op.bodies.iter().any(calls_closures),
        None => node.op.downcast::<HostCall>().is_some(),
    })
}
