//! Host maps on several threads, with the results in order.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::prefetch::spawn;
use crate::base::{Error, Result, lock, misuse, raise};
use crate::data::Dataset;
use crate::data::pass::Stop;
use crate::data::stream::{Cursor, Pulled, Stream};

const MAX_WORKERS: usize = 1024;

impl<T: Send + 'static> Dataset<T> {
    /// [`map_host`](Self::map_host) on `workers` threads, with the same elements in the same order. A panic in `f`
    /// reaches the consumer at that element. Dropping the iterator ends the threads.
    ///
    /// # Panics
    /// Unless `workers` is from 1 to 1024.
    #[track_caller]
    pub fn map_host_parallel<U: Send + 'static>(
        &self,
        workers: usize,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.map_on_workers("map_host", workers, Arc::new(move |element| Ok(f(element))))
    }

    /// [`try_map_host`](Self::try_map_host) on `workers` threads, as in [`map_host_parallel`](Self::map_host_parallel).
    #[track_caller]
    pub fn try_map_host_parallel<U: Send + 'static>(
        &self,
        workers: usize,
        f: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.map_on_workers("try_map_host", workers, Arc::new(f))
    }

    #[track_caller]
    fn map_on_workers<U: Send + 'static>(&self, name: &str, count: usize, f: Work<T, U>) -> Dataset<U> {
        if !(1..=MAX_WORKERS).contains(&count) {
            raise(misuse!("{name}_parallel: needs from 1 to {MAX_WORKERS} workers, but was given {count}"));
        }
        let mut outline = self.outline.then(name);
        outline.annotate(&format!("on {count} threads"));
        self.stage(outline, move |input, pass| ParallelMap {
            stop: pass.stop.child(),
            input: input.open(pass),
            f: f.clone(),
            count,
            jobs: None,
            workers: Vec::new(),
            results: VecDeque::new(),
            broken: None,
        })
    }
}

type Work<T, U> = Arc<dyn Fn(T) -> Result<U> + Send + Sync>;
type Outcome<U> = thread::Result<Result<U>>;
type Job<T, U> = (Result<T>, SyncSender<Outcome<U>>);

struct ParallelMap<T, U> {
    input: Stream<T>,
    f: Work<T, U>,
    count: usize,
    stop: Stop,
    jobs: Option<Sender<Job<T, U>>>,
    workers: Vec<JoinHandle<()>>,
    /// One for each element that is out with the workers, oldest first.
    results: VecDeque<Receiver<Outcome<U>>>,
    /// What ended the input, to be reported after the elements before it.
    broken: Option<Error>,
}

impl<T: Send + 'static, U: Send + 'static> ParallelMap<T, U> {
    fn start(&mut self) -> Result<()> {
        let (sender, jobs) = mpsc::channel::<Job<T, U>>();
        let jobs = Arc::new(Mutex::new(jobs));
        self.jobs = Some(sender);
        for _ in 0..self.count {
            let jobs = jobs.clone();
            let f = self.f.clone();
            let stop = self.stop.clone();
            let next_job = move || lock(&jobs).recv();
            self.workers.push(spawn(move || {
                while let Ok((element, result)) = next_job() {
                    _ = result.send(panic::catch_unwind(AssertUnwindSafe(|| stop.check().and(element).and_then(&*f))));
                }
            })?);
        }
        Ok(())
    }
}

impl<T: Send + 'static, U: Send + 'static> Cursor<U> for ParallelMap<T, U> {
    fn next(&mut self, _wanted: usize) -> Pulled<U> {
        if self.jobs.is_none() {
            self.start()?;
        }
        // Twice as many jobs as workers, so that one slow element leaves the others something to do.
        while self.results.len() < 2 * self.count
            && let Some(jobs) = &self.jobs
            && let Ok(Some(element)) = self.input.one().map_err(|error| self.broken = Some(error))
        {
            let (sender, result) = mpsc::sync_channel(1);
            _ = jobs.send((element, sender));
            self.results.push_back(result);
        }
        match self.results.pop_front().map(|result| result.recv().expect("workers answer every job")) {
            Some(outcome) => Ok(Some(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)).into())),
            None => self.broken.take().map_or(Ok(None), Err),
        }
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        self.jobs.is_none().then(|| self.input.skip(count, clean)).transpose()
    }
}

impl<T, U> Drop for ParallelMap<T, U> {
    fn drop(&mut self) {
        self.stop.signal();
        self.jobs = None;
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}
