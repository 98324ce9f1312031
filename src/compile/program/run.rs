//! Running a program, so that a failure is reported and takes no `&mut` argument with it.

use smallvec::SmallVec;

use super::{Program, Source};
use crate::base::{Array, Result, TensorType};
use crate::compile::{Counters, Event};
use crate::passes::checks;
use crate::runtime::{Data, Executable, Input, Verdicts};

impl Program {
    /// Makes the checks that come before `run`. `read` gives the traced graph's input at a position.
    #[inline]
    pub fn check_inputs(&self, read: impl Fn(usize) -> Result<Array>) -> Result<()> {
        self.early_checks.run(read)
    }

    /// On a device, a failed check is left to whoever reads a result, if the caller `keeps_results`: a transform may not.
    #[inline]
    pub fn run<'a>(
        &'a self,
        inputs: &mut SmallVec<[Input<'a>; 16]>,
        keeps_results: bool,
        counters: &Counters,
        each_result: &mut dyn FnMut(&TensorType, Data),
    ) -> Result<()> {
        let executable = self.executable(counters)?;
        counters.count(Event::Execution);
        let Some(executable) = executable else { return Ok(()) };
        let mut verdicts = Verdicts::inherited(inputs.iter().map(Input::data));
        let is_carried = || {
            let gives_input = self.sources.iter().flatten().any(|source| matches!(source, Source::Input(_)));
            self.late_checks.is_empty() || (keeps_results && self.graph.outputs().len() > 1 && !gives_input)
        };
        let waits = executable.runs_on_host() || self.writes_back || !is_carried();
        if waits {
            verdicts.wait()?;
        }
        let mut types = self.graph.outputs().iter().map(|&output| self.graph.ty(output));
        let mut give = |data| each_result(types.next().expect("a type for each result"), data);
        if self.late_checks.is_empty() {
            return self.launch(&executable, inputs, counters, &mut |data| give(data.subject_to(&verdicts)));
        }
        let mut results = SmallVec::<[Data; 4]>::new();
        self.launch(&executable, inputs, counters, &mut |data| results.push(data))?;
        let status = results.pop().expect("the status comes last");
        let late_checks = self.late_checks.clone();
        verdicts.push(status, move |status| checks::failure(&late_checks, status));
        if waits {
            verdicts.wait()?;
        }
        results.into_iter().for_each(|data| give(data.subject_to(&verdicts)));
        Ok(())
    }

    #[inline]
    fn launch<'a>(
        &'a self,
        executable: &Executable,
        given: &mut SmallVec<[Input<'a>; 16]>,
        counters: &Counters,
        each_result: &mut dyn FnMut(Data),
    ) -> Result<()> {
        let mut spares = self.spares.iter().map(Data::spare).collect::<Result<Vec<Data>>>()?;
        // XLA would copy on one thread, into memory that is not recycled.
        let mut copies = Vec::new();
        for &position in &self.large_overwritten {
            if !executable.would_donate(position, &given[position]) {
                copies.push((position, given[position].data().spare_copy()?));
            }
        }
        // Where memory may run out half-way, XLA is made to work on copies.
        let may_overwrite = match self.headroom.as_ref().filter(|_| executable.runs_on_host()) {
            Some(headroom) => headroom.is_there(|| self.most_bytes(executable))?,
            None => true,
        };
        // A new list, since the spares and copies do not live as long as the caller's borrows.
        let mut inputs = SmallVec::<[Input; 16]>::new();
        for input in given.drain(..) {
            inputs.push(match input {
                Input::Offered(data) if !may_overwrite => Input::Kept(data),
                input => input,
            });
        }
        copies.iter_mut().for_each(|(position, copy)| inputs[*position] = Input::Offered(copy));
        inputs.extend(spares.iter_mut().map(Input::Offered));
        if self.has_native_nodes() {
            counters.count(Event::NativeExecution);
        }
        inputs.extend(self.host_calls()?.map(|table| Input::Kept(table.calls.handle())));
        let mut outputs = 0..self.graph.outputs().len();
        let mut last_effect = None;
        executable.run(&mut inputs, &mut |data| match outputs.next() {
            Some(_) => each_result(data),
            None => last_effect = Some(data),
        })?;
        // A program with effects has one more result, which only orders them. They happen before the call returns.
        last_effect.map_or(Ok(()), |data| data.wait())
    }

    /// At least as much as a call allocates once it has started. Large results have their memory by then.
    fn most_bytes(&self, executable: &Executable) -> Result<usize> {
        let native = self.host_calls()?.map_or(0, |table| table.working_bytes.saturating_add(table.scratch_bytes));
        Ok(native.saturating_add(executable.memory()?.temporary as usize))
    }
}
