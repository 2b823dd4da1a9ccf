//! Leader election on a Lease.
//!
//! Every write to the Lease is a compare-and-swap. Expiry is judged on each process's own monotonic
//! clock, never from the timestamps in it, and the holder stops acting well before others may take over.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{CallError, call, post_params};
use crate::telemetry::metrics::Metrics;

/// How long other replicas wait for a holder that has stopped renewing.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long the holder may act after it began its last successful renewal.
const RENEW_TIMEOUT: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(3);
/// How often a candidate tries to acquire the Lease, and how soon a failed renewal is retried.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Election {
    pub api: Api<Lease>,
    pub name: &'static str,
    pub identity: String,
}

/// The right to act. Check it before each write: a process that was frozen wakes up without it.
pub struct Term(Mutex<Instant>);

impl Term {
    pub fn ending_at(end: Instant) -> Self {
        Self(Mutex::new(end))
    }

    pub fn is_current(&self) -> bool {
        Instant::now() < self.end()
    }

    fn end(&self) -> Instant {
        *self.0.lock()
    }
}

/// The resourceVersion of the Lease as last read, and when this process first saw that version.
struct ObservedLease {
    version: Option<String>,
    since: Instant,
}

impl Election {
    /// Runs `work` whenever this process holds the Lease. The work must end after `stop`, and the Lease is then handed
    /// over. `metrics` is given for the Lease that makes a process the leader.
    pub async fn lead<F: Future<Output = ()>>(
        &self,
        metrics: Option<&Metrics>,
        stop: &CancellationToken,
        work: impl Fn(Arc<Term>) -> F,
    ) {
        let mut is_done = false;
        while !is_done && let Some(term) = stop.run_until_cancelled(self.acquire()).await.map(Arc::new) {
            info!(lease = self.name, identity = self.identity, "leading");
            metrics.inspect(|metrics| _ = metrics.leader.set(1));
            tokio::select! {
                () = self.keep_renewing(&term) => warn!(lease = self.name, "lost the Lease"),
                () = work(term.clone()) => is_done = true,
            }
            metrics.inspect(|metrics| metrics.step_down());
        }
        self.release().await;
    }

    async fn acquire(&self) -> Term {
        let mut observed: Option<ObservedLease> = None;
        loop {
            let began = Instant::now();
            match self.try_acquire(&mut observed).await {
                Ok(true) => return Term::ending_at(began + RENEW_TIMEOUT),
                Err(error) if error.code != Some(409) => warn!(error = error.to_string(), "cannot stand for leader"),
                _ => {}
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Renews until the term is lost.
    async fn keep_renewing(&self, term: &Term) {
        let mut pause = RENEW_INTERVAL;
        loop {
            let renewal = async {
                sleep(pause).await;
                (Instant::now(), self.renew().await)
            };
            match timeout_at(term.end(), renewal).await {
                Ok((began, Ok(true))) => {
                    *term.0.lock() = began + RENEW_TIMEOUT;
                    pause = RENEW_INTERVAL;
                }
                Ok((_, Err(error))) => {
                    warn!(error = error.to_string(), "cannot renew the Lease");
                    pause = RETRY_INTERVAL;
                }
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    /// Lets the next leader start at once. If the release fails, that leader starts when the Lease expires.
    async fn release(&self) {
        let release = async {
            match self.read().await? {
                Some(lease) if holder(&lease) == Some(&self.identity) => self.write(Some(lease), None).await,
                _ => Ok(()),
            }
        };
        if !matches!(timeout(RELEASE_TIMEOUT, release).await, Ok(Ok(()))) {
            warn!("cannot release the Lease");
        }
    }

    /// Returns whether this process now holds the Lease.
    async fn try_acquire(&self, observed: &mut Option<ObservedLease>) -> Result<bool, CallError> {
        let lease = self.read().await?;
        if let Some(lease) = &lease {
            let version = lease.metadata.resource_version.clone();
            observed.take_if(|seen| seen.version != version);
            observed.get_or_insert(ObservedLease { version, since: Instant::now() });
        }
        let is_vacant = lease.as_ref().is_some_and(|lease| holder(lease).is_none_or(|holder| *holder == self.identity));
        // A Lease that was deleted must run out too, because its holder does not know yet.
        if !is_vacant && observed.as_ref().is_some_and(|seen| seen.since.elapsed() < LEASE_DURATION) {
            return Ok(false);
        }
        self.write(lease, Some(&self.identity)).await.map(|()| true)
    }

    /// Returns false if the Lease no longer names this process as its holder.
    async fn renew(&self) -> Result<bool, CallError> {
        match self.read().await? {
            Some(lease) if holder(&lease) != Some(&self.identity) => Ok(false),
            lease => self.write(lease, Some(&self.identity)).await.map(|()| true),
        }
    }

    async fn read(&self) -> Result<Option<Lease>, CallError> {
        call("read the Lease", self.api.get_opt(self.name)).await
    }

    async fn write(&self, before: Option<Lease>, next_holder: Option<&String>) -> Result<(), CallError> {
        let now = MicroTime(Timestamp::now());
        let exists = before.is_some();
        let metadata = ObjectMeta { name: Some(self.name.into()), ..ObjectMeta::default() };
        let mut lease = before.unwrap_or(Lease { metadata, spec: None });
        let taking_over = next_holder.is_some() && holder(&lease) != next_holder;
        let spec = lease.spec.get_or_insert_with(LeaseSpec::default);
        if taking_over {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.holder_identity = next_holder.cloned();
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        if exists {
            call("update the Lease", self.api.replace(self.name, &post_params(), &lease)).await?;
        } else {
            call("create the Lease", self.api.create(&post_params(), &lease)).await?;
        }
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use axum::http::Method;
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::fake_api::{FakeApi, Reply, wait};

    /// A process that stands for leader, and whose work only waits to be stopped.
    struct Replica {
        /// The term that the running work was given. The reference is weak, so it also shows when the work has ended.
        term: Arc<Mutex<std::sync::Weak<Term>>>,
        metrics: Arc<Metrics>,
        stop: CancellationToken,
    }

    impl Replica {
        fn start(api: &FakeApi, identity: &str) -> Self {
            let replica = Self { term: Arc::default(), metrics: Metrics::new().into(), stop: CancellationToken::new() };
            let election = election(api, identity);
            let (slot, metrics, stop) = (replica.term.clone(), replica.metrics.clone(), replica.stop.clone());
            tokio::spawn(async move {
                let work = async |term: Arc<Term>| {
                    *slot.lock() = Arc::downgrade(&term);
                    stop.cancelled().await;
                };
                election.lead(Some(&metrics), &stop, work).await;
            });
            replica
        }

        fn term(&self) -> Option<Arc<Term>> {
            self.term.lock().upgrade()
        }

        #[track_caller]
        fn is_leading(&self) -> bool {
            let is_leading = self.term().is_some_and(|term| term.is_current());
            assert_eq!(self.metrics.leader.get(), i64::from(is_leading));
            is_leading
        }
    }

    fn election(api: &FakeApi, identity: &str) -> Election {
        Election { api: Api::namespaced(api.client(), "shop"), name: "snug", identity: identity.into() }
    }

    fn spec(api: &FakeApi) -> Value {
        api.get("leases", "snug").unwrap()["spec"].clone()
    }

    /// Stores a Lease as another process would, whose clock is years behind.
    fn put_lease(api: &FakeApi, holder: &str) {
        let spec = json!({"holderIdentity": holder, "renewTime": "2001-01-01T00:00:00.000000Z", "leaseTransitions": 4});
        api.put("leases", json!({"metadata": {"name": "snug"}, "spec": spec}));
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_replica_creates_the_lease_and_renews_it_every_three_seconds() {
        let api = FakeApi::default();
        let replica = Replica::start(&api, "a");
        wait("0.5s").await;
        assert!(replica.is_leading());
        wait("30s").await;
        assert!(replica.is_leading());
        assert_eq!(api.seconds_of(Method::POST, "leases"), [0]);
        assert_eq!(api.seconds_of(Method::PUT, "leases"), [3, 6, 9, 12, 15, 18, 21, 24, 27, 30]);
        assert_eq!((&spec(&api)["holderIdentity"], &spec(&api)["leaseTransitions"]), (&json!("a"), &json!(0)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_is_being_renewed_is_not_taken_however_old_its_timestamps() {
        let api = FakeApi::default();
        put_lease(&api, "other");
        let replica = Replica::start(&api, "a");
        for _ in 0..10 {
            wait("12.5s").await;
            assert!(!replica.is_leading());
            put_lease(&api, "other");
        }
        assert!(api.writes().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_stays_unchanged_for_fifteen_seconds_is_taken() {
        let api = FakeApi::default();
        put_lease(&api, "other");
        let replica = Replica::start(&api, "a");
        wait("14.5s").await;
        assert!(!replica.is_leading());
        wait("1s").await;
        assert!(replica.is_leading());
        assert_eq!((&spec(&api)["holderIdentity"], &spec(&api)["leaseTransitions"]), (&json!("a"), &json!(5)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_deleted_lease_must_run_out_like_any_other() {
        let api = FakeApi::default();
        put_lease(&api, "other");
        let replica = Replica::start(&api, "a");
        wait("0.5s").await;
        api.delete("leases", "snug");
        wait("14s").await;
        assert!(!replica.is_leading());
        wait("1s").await;
        assert!(replica.is_leading());
    }

    #[tokio::test(start_paused = true)]
    async fn of_two_replicas_that_read_the_same_vacant_lease_only_one_can_write_it() {
        let api = FakeApi::default();
        put_lease(&api, "");
        let [a, b] = ["a", "b"].map(|identity| election(&api, identity));
        let vacant = a.read().await.unwrap();
        a.write(vacant.clone(), Some(&a.identity)).await.unwrap();
        assert_eq!(b.write(vacant, Some(&b.identity)).await.unwrap_err().code, Some(409));
    }

    #[tokio::test(start_paused = true)]
    async fn the_term_ends_ten_seconds_after_the_last_renewal_when_renewals_hang_or_fail() {
        for fault in [Reply::Hang, Reply::Status(409), Reply::Status(500), Reply::Unreachable] {
            let api = FakeApi::default();
            let replica = Replica::start(&api, "a");
            wait("3.5s").await;
            api.intercept(move |request| request.is_write().then(|| fault.clone()));
            wait("9s").await;
            assert!(replica.is_leading());
            let term = replica.term().unwrap();
            wait("1s").await;
            assert!(!replica.is_leading());
            assert_eq!(Arc::strong_count(&term), 1, "the work is still running");

            api.stop_intercepting();
            wait("25s").await;
            assert!(replica.is_leading());
            assert!(!term.is_current(), "the lost term came back");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_renewal_is_retried_each_second_within_the_same_term() {
        let api = FakeApi::default();
        let replica = Replica::start(&api, "a");
        wait("0.5s").await;
        let term = replica.term().unwrap();
        api.intercept(|request| request.is_write().then_some(Reply::Status(500)));
        wait("5s").await;
        api.stop_intercepting();
        wait("7s").await;
        assert_eq!(api.seconds_of(Method::PUT, "leases"), [3, 4, 5, 6, 9, 12]);
        assert!(term.is_current());
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_process_wakes_up_without_its_term() {
        let api = FakeApi::default();
        let term = election(&api, "a").acquire().await;
        assert!(term.is_current());
        wait("10s").await;
        assert!(!term.is_current());
    }

    #[tokio::test(start_paused = true)]
    async fn the_holder_steps_down_when_it_finds_another_holder_and_leaves_that_lease_alone() {
        let api = FakeApi::default();
        let replica = Replica::start(&api, "a");
        wait("0.5s").await;
        put_lease(&api, "other");
        wait("3s").await;
        assert!(!replica.is_leading());
        replica.stop.cancel();
        wait("1s").await;
        assert_eq!(spec(&api)["holderIdentity"], "other");
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_stops_hands_over_within_a_second() {
        let api = FakeApi::default();
        let first = Replica::start(&api, "a");
        wait("0.5s").await;
        let second = Replica::start(&api, "b");
        wait("60.25s").await;
        assert_eq!((first.is_leading(), second.is_leading()), (true, false));
        first.stop.cancel();
        wait("1s").await;
        assert_eq!((first.is_leading(), second.is_leading()), (false, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_release_that_hangs_delays_shutdown_by_only_three_seconds() {
        let api = FakeApi::default();
        let work = async |_| api.intercept(|_| Some(Reply::Hang));
        election(&api, "a").lead(None, &CancellationToken::new(), work).await;
        assert_eq!(api.elapsed().as_secs(), 3);
    }
}
