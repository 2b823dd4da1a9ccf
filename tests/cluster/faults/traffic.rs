//! Creates Pods, and counts those that are created, left unsized or refused.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::Value;

use crate::cpu;
use crate::steady::{SIZE, steady_pod};
use crate::support::api::{Scope, send};
use crate::support::await_true;

pub struct Traffic {
    scope: Scope,
    pod: Value,
    tally: Mutex<Tally>,
    /// While this is set, a failure to create a Pod counts only if a webhook caused it.
    pub is_server_down: AtomicBool,
}

#[derive(Default)]
pub struct Tally {
    pub created: usize,
    pub unsized_pods: usize,
    pub failures: Vec<String>,
}

impl Traffic {
    pub fn new(scope: &Scope) -> Self {
        Self { scope: scope.clone(), pod: steady_pod(scope), tally: Mutex::default(), is_server_down: false.into() }
    }

    pub fn create(&self) {
        let outcome = send("POST", &self.scope.path("Pod", ""), "application/json", &self.pod);
        let mut tally = self.tally.lock();
        match outcome.map_err(|error| error.to_string()) {
            Ok(pod) => {
                tally.created += 1;
                tally.unsized_pods += usize::from(cpu(&serde_json::from_str(&pod).unwrap()) != SIZE);
            }
            Err(error) if self.is_server_down.load(Relaxed) && !error.contains("webhook") => {}
            Err(error) => tally.failures.push(error),
        }
    }

    pub fn is_sized(&self) -> bool {
        self.scope.create_pod(&self.pod, true).is_ok_and(|pod| cpu(&pod) == SIZE)
    }

    pub fn await_more(&self) {
        let so_far = self.tally.lock().created;
        await_true(|| self.tally.lock().created >= so_far + 20);
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.tally.lock())
    }
}
