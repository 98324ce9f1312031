//! The pipeline from a graph to something that runs: passes, lowering, and the table of host calls.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indexmap::{IndexMap, IndexSet};
use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::{Compiled, Counters, Donation, Event, aliases, host_calls, options, site};
use crate::base::{Placement, Result, TensorType, config};
use crate::ir::{Builder, Graph, Op, replay};
use crate::ops::{HostCall, Id};
use crate::passes::{self, Target};
use crate::runtime::{self, Data, Executable, Flag, HostCalls, Input, Module};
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
    host_calls: OnceCell<HostCalls>,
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
            let key: Vec<bool> =
                donations.iter().flat_map(|&given| [given == Donation::Possible, given == Donation::Likely]).collect();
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
            return Ok(Self {
                graph,
                reads,
                sources,
                compiled: None,
                spares: Vec::new(),
                host_ops: Vec::new(),
                host_calls: OnceCell::new(),
            });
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

    /// The program for any StableHLO consumer, with all of `graph`'s inputs and outputs.
    pub fn portable(graph: &Graph) -> Result<Self> {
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
        let (reads, compiled) = (vec![true; graph.inputs().len()], Some(Compiled::new(module)));
        Ok(Self { graph, reads, sources: None, compiled, spares: Vec::new(), host_ops, host_calls: OnceCell::new() })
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
        self.sources.as_deref()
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
    fn host_calls(&self) -> Result<Option<&HostCalls>> {
        (!self.host_ops.is_empty())
            .then(|| self.host_calls.get_or_try_init(|| host_calls::table(&self.host_ops)))
            .transpose()
    }

    pub fn temporary_bytes(&self, counters: &Counters) -> Result<u64> {
        let native = host_calls::working_bytes(&self.host_ops)? as u64;
        self.executable(counters)?.map_or(Ok(0), |executable| Ok(executable.memory()?.temporary + native))
    }

    #[inline]
    pub fn run<'a>(
        &'a self,
        inputs: &mut SmallVec<[Input<'a>; 16]>,
        counters: &Counters,
        each_result: &mut dyn FnMut(&TensorType, Data),
    ) -> Result<()> {
        let executable = self.executable(counters)?;
        counters.count(Event::Execution);
        let Some(executable) = executable else { return Ok(()) };
        let mut spares = self.spares.iter().map(Data::spare).collect::<Result<Vec<Data>>>()?;
        // A new list, since the spares do not live as long as the caller's borrows.
        let (given, mut inputs) = (inputs, SmallVec::<[Input; 16]>::new());
        for input in given.drain(..) {
            inputs.push(input);
        }
        inputs.extend(spares.iter_mut().map(Input::Offered));
        if self.host_ops.iter().any(|op| op.nested().is_some()) {
            counters.count(Event::NativeExecution);
        }
        inputs.extend(self.host_calls()?.map(|calls| Input::Kept(calls.handle())));
        let (mut outputs, mut last_effect) = (self.graph.outputs().iter(), None);
        executable.run(&mut inputs, &mut |data| match outputs.next() {
            Some(&output) => each_result(self.graph.ty(output), data),
            None => last_effect = Some(data),
        })?;
        // A program with effects has one more result, which only orders them. They happen before the call returns.
        last_effect.map_or(Ok(()), |data| data.wait())
    }
}

fn calls_closures(graph: &Graph) -> bool {
    graph.nodes().any(|node| match node.op.nested() {
        Some(op) => op.bodies.iter().any(calls_closures),
        None => node.op.downcast::<HostCall>().is_some(),
    })
}
