//! Running an executable.

use smallvec::SmallVec;

use crate::event::Event;
use crate::exit::Pass;
use crate::sys::{self, Handle, Span, Versioned};
use crate::{Buffer, Error, Executable, Result};

/// Up to this many arguments and results, a call allocates nothing on our side.
type Handles = SmallVec<[Handle; 32]>;

/// The arguments of one run, given in order. Each argument is a slice of one buffer for each of the program's devices.
pub struct Call<'a> {
    executable: &'a Executable,
    /// All arguments of the first device, then of the second, and so on.
    arguments: Handles,
    given: usize,
    /// The positions that the program could take, but that this call keeps.
    withheld: SmallVec<[i64; 32]>,
}

impl Executable {
    /// Starts to gather the arguments of a run.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        let arguments = Handles::from_elem(Handle::default(), self.parameters.len() * self.devices.len());
        Call { executable: self, arguments, given: 0, withheld: SmallVec::new() }
    }
}

impl<'a> Call<'a> {
    /// Adds an argument that stays as it is, even if its parameter is donatable.
    #[inline]
    pub fn keep(&mut self, shards: &'a [Buffer]) -> Result<()> {
        let position = self.given;
        self.push(shards)?;
        if self.executable.parameters[position].donatable {
            self.withheld.push(position as i64);
        }
        Ok(())
    }

    /// Adds an argument whose memory the run takes for a result, if its parameter is donatable. The exclusive borrow
    /// rules out passing the same buffer again, which XLA refuses.
    #[inline]
    pub fn donate(&mut self, shards: &'a mut [Buffer]) -> Result<()> {
        self.push(shards)?;
        if self.executable.parameters[self.given - 1].donatable {
            shards.iter_mut().for_each(|shard| shard.is_ready = false);
        }
        Ok(())
    }

    /// Runs the program to its end, and hands over the results in order, each as one buffer for each device in turn.
    #[inline]
    pub fn run(&mut self, each_result: impl FnMut(Buffer)) -> Result<()> {
        self.execute(true, each_result)
    }

    /// Like [`run`](Self::run), but may return before the program ends. A later failure is reported by the results.
    pub fn launch(&mut self, each_result: impl FnMut(Buffer)) -> Result<()> {
        self.execute(false, each_result)
    }

    #[inline]
    fn push(&mut self, shards: &[Buffer]) -> Result<()> {
        let Executable { client, parameters, devices, .. } = self.executable;
        let Some(parameter) = parameters.get(self.given).filter(|_| shards.len() == devices.len()) else {
            return Err(self.mismatch(shards));
        };
        for (partition, (shard, &device)) in shards.iter().zip(devices).enumerate() {
            if shard.shape != parameter.shape || shard.device != device || !std::ptr::eq(shard.client, *client) {
                return Err(self.mismatch(shards));
            }
            self.arguments[partition * parameters.len() + self.given] = shard.handle;
        }
        self.given += 1;
        Ok(())
    }

    #[cold]
    fn mismatch(&self, shards: &[Buffer]) -> Error {
        let Executable { parameters, devices, .. } = self.executable;
        let Some(parameter) = parameters.get(self.given) else { return self.wrong_count(self.given + 1) };
        let given: Vec<_> = shards.iter().map(|shard| format!("{} on device {}", shard.shape, shard.device)).collect();
        let (position, expected, given) = (self.given, &parameter.shape, given.join(", "));
        Error::invalid(format!(
            "argument {position} must be {expected} on this client's devices {devices:?}, not {given}"
        ))
    }

    #[cold]
    fn wrong_count(&self, given: usize) -> Error {
        Error::invalid(format!("the program takes {} arguments, not {given}", self.executable.parameters.len()))
    }

    #[inline]
    fn execute(&mut self, wait: bool, mut each_result: impl FnMut(Buffer)) -> Result<()> {
        let Executable { client, results, devices, .. } = self.executable;
        let mut outputs = Handles::from_elem(Handle::default(), results.len() * devices.len());
        let mut events = SmallVec::<[Handle; 8]>::from_elem(Handle::default(), devices.len());
        let pass = Pass::enter();
        self.start(&mut outputs, &mut events)?;
        let mut outcome = Ok(());
        for &event in &events {
            // SAFETY: a successful start gave us one event for each device.
            let event = unsafe { Event::new(client.plugin, event) };
            outcome = outcome.and(if wait { event.wait() } else { event.release_after(Pass::enter()) });
        }
        drop(pass);
        for (position, shape) in results.iter().enumerate() {
            for (partition, &device) in devices.iter().enumerate() {
                let handle = outputs[partition * results.len() + position];
                let buffer = Buffer { client, handle, shape: shape.clone(), device, is_ready: wait };
                if outcome.is_ok() {
                    each_result(buffer);
                }
            }
        }
        outcome
    }

    fn start(&self, outputs: &mut [Handle], events: &mut [Handle]) -> Result<()> {
        let Executable { client, loaded, parameters, results, devices, .. } = self.executable;
        if self.given != parameters.len() {
            return Err(self.wrong_count(self.given));
        }
        let (mut argument_lists, mut output_lists) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new());
        let outputs = outputs.as_mut_ptr();
        for partition in 0..devices.len() {
            argument_lists.push(self.arguments.as_ptr().wrapping_add(partition * parameters.len()));
            output_lists.push(outputs.wrapping_add(partition * results.len()));
        }
        let options = sys::ExecuteOptions { non_donatable_inputs: Span::of(&self.withheld), ..Default::default() };
        let options = Versioned::new(options);
        let arguments = sys::LoadedExecutableExecute {
            loaded: *loaded,
            options: &options,
            argument_lists: argument_lists.as_ptr(),
            devices: devices.len(),
            arguments: parameters.len(),
            output_lists: output_lists.as_ptr(),
            events: events.as_mut_ptr(),
            device: Handle::default(),
        };
        // SAFETY: the arguments are borrowed buffers of this client, and each list has the length that PJRT expects.
        unsafe { client.plugin.call(arguments) }.map(drop)
    }
}
