//! The first cache level: one function's signatures, each traced once, and the least recently used dropped.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::flight::{Cycle, Flight};
use super::signature::Signature;
use crate::base::lock;
use crate::tensor::group::Kept;

/// How many signatures a function keeps unless told otherwise.
const DEFAULT_LIMIT: usize = 128;

/// No lock is held while a trace runs, or while an evicted value is dropped.
pub(super) struct Cache<V>(Arc<Mutex<Table<V>>>);

struct Table<V> {
    /// Signatures that share their bytes differ in a `#[group(static)]` value or a map key.
    slots: FxHashMap<Box<[u8]>, Vec<Slot<V>>>,
    ready: usize,
    limit: usize,
    clock: u64,
}

struct Slot<V> {
    opaque_values: Vec<Kept>,
    state: State<V>,
}

enum State<V> {
    Tracing(Arc<Flight>),
    Ready { value: Arc<V>, last_used: u64 },
}

pub(super) enum Lookup<V> {
    Hit(Arc<V>),
    Miss(Claim<V>),
}

/// The duty to trace a signature. Dropping it unfulfilled, as a panic does, passes the duty to the next caller.
pub(super) struct Claim<V> {
    cache: Cache<V>,
    bytes: Box<[u8]>,
    flight: Arc<Flight>,
    value: Option<Arc<V>>,
}

impl<V> Cache<V> {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Table { slots: FxHashMap::default(), ready: 0, limit: DEFAULT_LIMIT, clock: 0 })))
    }

    /// Waits while another thread traces the same signature.
    pub fn lookup(&self, signature: &Signature<'_>) -> Result<Lookup<V>, Cycle> {
        loop {
            let mut table = lock(&self.0);
            let now = table.tick();
            let slots = table.slots.get_mut(signature.bytes()).map_or(&mut [][..], Vec::as_mut_slice);
            let slot = slots.iter_mut().find(|slot| signature.has_opaque_values(&slot.opaque_values));
            let flight = match slot.map(|slot| &mut slot.state) {
                Some(State::Ready { value, last_used }) => {
                    *last_used = now;
                    return Ok(Lookup::Hit(value.clone()));
                }
                Some(State::Tracing(flight)) => flight.clone(),
                None => {
                    let bytes = Box::from(signature.bytes());
                    let opaque_values = signature.keep_opaque_values();
                    let flight = Flight::start();
                    let slot = Slot { opaque_values, state: State::Tracing(flight.clone()) };
                    table.slots.entry(Box::clone(&bytes)).or_default().push(slot);
                    return Ok(Lookup::Miss(Claim { cache: Self(self.0.clone()), bytes, flight, value: None }));
                }
            };
            drop(table);
            flight.wait()?;
        }
    }

    pub fn set_limit(&self, limit: usize) {
        lock(&self.0).limit = limit;
        self.evict();
    }

    /// Drops the values that are ready.
    pub fn clear(&self) {
        let limit = lock(&self.0).limit;
        self.set_limit(0);
        self.set_limit(limit);
    }

    fn evict(&self) {
        while let Some(slot) = { lock(&self.0).take_excess() } {
            drop(slot);
        }
    }
}

impl<V> Table<V> {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Removes the least recently used value, if there are too many.
    fn take_excess(&mut self) -> Option<Slot<V>> {
        if self.ready <= self.limit {
            return None;
        }
        let ages = self.slots.iter().flat_map(|(bytes, slots)| {
            slots.iter().enumerate().filter_map(move |(position, slot)| match slot.state {
                State::Ready { last_used, .. } => Some((last_used, bytes, position)),
                State::Tracing(_) => None,
            })
        });
        let (bytes, position) = ages.min().map(|(_, bytes, position)| (bytes.clone(), position))?;
        self.ready -= 1;
        self.remove(&bytes, position)
    }

    fn remove(&mut self, bytes: &[u8], position: usize) -> Option<Slot<V>> {
        let slots = self.slots.get_mut(bytes)?;
        let slot = slots.swap_remove(position);
        if slots.is_empty() {
            self.slots.remove(bytes);
        }
        Some(slot)
    }
}

impl<V> Claim<V> {
    pub fn fulfil(mut self, value: Arc<V>) {
        self.value = Some(value);
    }
}

impl<V> Drop for Claim<V> {
    fn drop(&mut self) {
        let mut table = lock(&self.cache.0);
        let last_used = table.tick();
        let slots = table.slots.get_mut(&self.bytes).expect("a claimed slot is never evicted");
        let is_mine = |slot: &Slot<V>| matches!(&slot.state, State::Tracing(other) if Arc::ptr_eq(other, &self.flight));
        let position = slots.iter().position(is_mine).expect("a claimed slot is never evicted");
        let abandoned = match self.value.take() {
            Some(value) => {
                slots[position].state = State::Ready { value, last_used };
                table.ready += 1;
                None
            }
            None => table.remove(&self.bytes, position),
        };
        drop(table);
        self.flight.land();
        drop(abandoned);
        self.cache.evict();
    }
}
