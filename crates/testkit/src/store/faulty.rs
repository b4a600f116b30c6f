//! A store that fails, lies and dawdles on demand or by a seed.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::ObjectStore;
use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::intercept::{Fault, Hook, Intercepted, Op, Request, delegate_to_intercepted};

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
struct Script {
    rules: Vec<Rule>,
    latency: Option<(StdRng, Duration)>,
    injected: usize,
}

impl Hook for Mutex<Script> {
    fn before(&self, request: &Request) -> (Duration, Option<Fault>) {
        let mut script = self.lock().unwrap();
        let fault = script.rules.iter_mut().find_map(|rule| rule(request));
        script.injected += usize::from(fault.is_some());
        let delay = script.latency.as_mut().map(|(rng, longest)| longest.mul_f64(rng.random()));
        (delay.unwrap_or_default(), fault)
    }
}

/// Injects faults into the store that it wraps. The first rule that gives a fault decides.
pub struct FaultyStore {
    store: Intercepted,
    script: Arc<Mutex<Script>>,
}

impl FaultyStore {
    /// Wraps `inner`, with no faults yet.
    pub fn new(inner: Arc<dyn ObjectStore>) -> Arc<Self> {
        let script = Arc::new(Mutex::new(Script::default()));
        Arc::new(Self { store: Intercepted { inner, hook: script.clone() }, script })
    }

    /// Wraps an empty store in memory.
    pub fn in_memory() -> Arc<Self> {
        Self::new(Arc::new(InMemory::new()))
    }

    /// The healthy store underneath.
    pub fn inner(&self) -> Arc<dyn ObjectStore> {
        self.store.inner.clone()
    }

    /// Asks `rule` about every request.
    pub fn inject(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.script.lock().unwrap().rules.push(Box::new(rule));
    }

    /// Spoils the next `times` requests of kind `op` whose path contains `text`.
    pub fn fail_next(&self, op: Op, text: &str, mut times: usize, fault: Fault) {
        let text = text.to_owned();
        self.inject(move |request| {
            let hit = times > 0 && request.op == op && request.path.contains(&text);
            times -= usize::from(hit);
            hit.then_some(fault)
        });
    }

    /// Lets `requests` more through and fails all later ones, as if the process had died.
    pub fn crash_after(&self, mut requests: usize) {
        self.inject(move |_| {
            let dead = requests == 0;
            requests = requests.saturating_sub(1);
            dead.then_some(Fault::Fail)
        });
    }

    /// Spoils each request with probability `rate`, in any way that a network could.
    pub fn fail_randomly(&self, seed: u64, rate: f64) {
        use Fault::*;
        let mut rng = StdRng::seed_from_u64(seed);
        self.inject(move |request| {
            let faults: &[Fault] = match request.op {
                Op::PutIfAbsent => &[Fail, LoseReply, StoreThenExists, FalseExists],
                _ => &[Fail, LoseReply],
            };
            rng.random_bool(rate).then(|| faults[rng.random_range(0..faults.len())])
        });
    }

    /// Delays each request by up to `longest`, which interleaves writers under a paused clock.
    pub fn delay_randomly(&self, seed: u64, longest: Duration) {
        self.script.lock().unwrap().latency = Some((StdRng::seed_from_u64(seed), longest));
    }

    /// Removes every rule.
    pub fn heal(&self) {
        self.script.lock().unwrap().rules.clear();
    }

    /// How many faults were injected so far.
    pub fn injected(&self) -> usize {
        self.script.lock().unwrap().injected
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

delegate_to_intercepted!(FaultyStore);
