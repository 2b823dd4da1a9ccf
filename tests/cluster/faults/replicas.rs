//! Runs two snugs with every role behind one webhook address. Each calls the API server through its own proxy.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::service::Service;
use crate::support::process::{Snug, free_port};
use crate::support::proxy::{Call, Proxy};
use crate::support::{await_eq, await_true};

pub const HOME: &str = "faults-snug";

pub struct Replicas {
    snugs: [Snug; 2],
    proxies: [Proxy; 2],
    service: Service,
    flags: [String; 2],
    began: Instant,
}

impl Replicas {
    pub fn start(flag: String) -> Self {
        let (service, proxies, began) = (Service::start(), [(); 2].map(|()| Proxy::start()), Instant::now());
        let flags = [flag, format!("--webhook-url=https://127.0.0.1:{}", service.port)];
        let snugs = proxies.each_ref().map(|proxy| start_one(&flags, proxy));
        let replicas = Self { snugs, proxies, service, flags, began };
        replicas.route_to(replicas.leader());
        replicas
    }

    fn leader(&self) -> usize {
        let leads = |snug: &Snug| snug.metric("snug_leader") == 1;
        await_eq(|| self.snugs.iter().filter(|snug| leads(snug)).count(), 1);
        usize::from(leads(&self.snugs[1]))
    }

    fn route_to(&self, first: usize) {
        self.service.route_to([first, 1 - first].map(|index| self.snugs[index].https));
    }

    /// Kills the leader and starts a replacement, as a Deployment would.
    pub fn kill_the_leader(&mut self) {
        let leader = self.leader();
        self.snugs[leader].signal("KILL");
        self.snugs[leader] = start_one(&self.flags, &self.proxies[leader]);
        self.route_to(1 - leader);
    }

    /// Stops the leader until the other replica takes over, and then resumes it. Admission requests keep going to the
    /// stopped leader, as if no probe took it out of the Service.
    pub fn freeze_the_leader(&mut self, meanwhile: impl FnOnce()) {
        let leader = self.leader();
        self.service.route_to([]);
        self.route_to(leader);
        self.snugs[leader].signal("STOP");
        await_eq(|| self.snugs[1 - leader].metric("snug_leader"), 1);
        meanwhile();
        self.snugs[leader].signal("CONT");
        await_eq(|| self.snugs[leader].metric("snug_leader"), 0);
    }

    pub fn expire_watches(&mut self) {
        let expired = Instant::now();
        for proxy in &self.proxies {
            proxy.faults.expiry.notify_waiters();
            await_true(|| {
                proxy
                    .calls_since(expired)
                    .iter()
                    .any(|call| (!call.is_watch || call.is_streamed_list) && call.path == "/api/v1/pods")
            });
        }
    }

    /// Answers every call with 429 until the leader loses its Lease. Open watches are expired, or they would carry on.
    pub fn throttle(&mut self) {
        let leader = self.leader();
        for proxy in &self.proxies {
            proxy.faults.is_throttling.store(true, Relaxed);
            proxy.faults.expiry.notify_waiters();
        }
        await_eq(|| self.snugs[leader].metric("snug_leader"), 0);
        self.proxies.iter().for_each(|proxy| proxy.faults.is_throttling.store(false, Relaxed));
    }

    pub fn await_both_ready(&self) {
        self.snugs.iter().for_each(Snug::await_ready);
    }

    /// Every write but the webhook's own must come from the replica that wrote the Lease last.
    pub fn assert_only_the_holder_has_acted(&self, fault: &str) {
        let calls_by =
            |replica: usize| self.proxies[replica].calls_since(self.began).into_iter().map(move |call| (call, replica));
        let mut writes: Vec<(Call, usize)> =
            calls_by(0).chain(calls_by(1)).filter(|(call, _)| call.is_write && call.has_succeeded).collect();
        writes.sort_by_key(|(call, _)| call.at);
        let (mut holder, mut acts) = (None, 0);
        for (call, replica) in writes {
            match call.resource().as_str() {
                "leases" => holder = Some(replica),
                "namespaces" | "secrets" | "mutatingwebhookconfigurations" | "validatingwebhookconfigurations" => {}
                _ => {
                    assert_eq!(holder, Some(replica), "{fault}: {call:?}");
                    acts += 1;
                }
            }
        }
        assert!(acts > 0);
    }
}

fn start_one(flags: &[String; 2], proxy: &Proxy) -> Snug {
    let snug = Snug::spawn(HOME, free_port(), &[&flags[0], &flags[1], &proxy.flag()]);
    snug.await_ready();
    snug
}
