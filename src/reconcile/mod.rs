//! From the index to a list of writes. Nothing here makes a call, reads a clock or logs.
//!
//! [`desired_state`] and [`run_stages`] show the stages of a workload's reconcile in order. A stage reads the workload,
//! its settings and the results of the stages before it, and returns a result of its own. Only the stored Sizing
//! carries anything backward: `target` and `guard` read what later stages last saved there, such as the tally of Pods.
//!
//! A new Pod is sized by [`admission`], and a Pod's startup boost is ended by [`reconcile_boost`].

pub mod admission;
pub mod autoscalers;
pub mod backoff;
pub mod boost;
pub mod causes;
pub mod cluster_scoped;
mod conditions;
pub mod coverage;
mod derived;
mod desired;
pub mod fleet_summary;
mod forecast;
pub mod given_up;
pub mod guard;
pub mod inputs;
pub mod lane;
pub mod limiter;
pub mod node_dependence;
pub mod pods;
pub mod precedence;
pub mod status;
pub mod target;
pub mod writes;

use jiff::Timestamp;

use self::boost::BoostStep;
pub use self::desired::DesiredState;
use self::inputs::{FailedPrecheck, InputRequest, Inputs, Precheck};
use self::writes::{Plan, PodWrite};
use crate::index::{Index, IndexedWorkload, Kind, ObjectKey};
use crate::model::time::earliest;
use crate::model::usage::Usage;
use crate::model::workload::WorkloadId;
use crate::settings::Resolved;

/// Runs the first two stages, which decide what a workload's Pods should be. `snug plan` and backtests stop here.
pub fn desired_state(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) -> DesiredState {
    // 1. Target: the Recommendation that passes the gates, with any bump-ups after OOM kills and CPU pressure.
    let incidents = target::bump_ups::observe(workload, resolved, now);
    let approval = target::approve(workload, resolved, &incidents.record.bump_ups, now);
    // 2. Guard: the target in force is the approved one, less the decreases that have not proved safe.
    let guarded = guard::evaluate(workload, resolved, approval.target.as_ref(), approval.is_applied, now);
    DesiredState::new(workload, resolved, incidents, approval, guarded, now)
}

/// Runs every stage.
fn run_stages(workload: &IndexedWorkload<'_>, inputs: &Inputs) -> Result<Plan, InputRequest> {
    let now = inputs.now;
    let resolved = workload.resolve(now);
    let desired = desired_state(workload, &resolved, now);
    // 3. Pods: how each running Pod gets there.
    let pods = pods::plan(workload, &resolved, &desired.guarded, inputs)?;
    // 4. Autoscalers: the HPA targets that go with those sizes. A resize waits until KEDA has passed its target on.
    let sizes = autoscalers::PodSizes {
        next_pod: &desired.next_pod.pod,
        new_pods_are_sized: desired.next_pod.is_sized.is_ok(),
        resizes: pods.first_resizes(),
        rate_limited: pods.rate_limited_resizes(),
        is_resizing: pods.is_resizing(),
    };
    let autoscalers = autoscalers::plan(workload, &resolved.settings, &sizes, now);
    let pods = pods.awaiting_hpa_targets(&autoscalers.awaiting_keda);
    // 5. Status: every state is put into words, for the Sizing and for Events.
    let health = status::health::assess(workload, now);
    let sizing = status::update(workload, &resolved, &desired, &pods, &autoscalers, &health, now);
    Ok(Plan::new(workload, sizing, &desired, pods, autoscalers, &health))
}

/// Plans every write for one workload, or asks for an input that takes a call. A workload at rest has an empty plan, and
/// so has every workload while a watch is stale.
pub fn reconcile(index: &Index, id: &WorkloadId, inputs: &Inputs) -> Result<Plan, InputRequest> {
    if !index.cluster.stale.is_empty() {
        return Ok(Plan::default());
    }
    let Some(namespace) = index.namespace(&id.namespace) else { return Ok(Plan::default()) };
    let workload = index.workload(id);
    if let Some(warning) = workload.and_then(|workload| workload.unreadable_sizing()) {
        return Ok(Plan { warning: Some(warning), ..Plan::default() });
    }
    let expiry = workload.and_then(|workload| derived::expiry(&workload, inputs.now));
    if let Some(workload) = workload
        && expiry.is_some_and(|expiry| expiry <= inputs.now)
    {
        return Ok(Plan::to_expire(&workload));
    }
    let scalers = namespace.scalers_of(&id.workload);
    let mut plan = match workload.and_then(|workload| Some((workload, status::sizing_due_at(&workload)?))) {
        Some((workload, due)) if due <= inputs.now => run_stages(&workload, inputs)?,
        later => {
            Plan { scalers: autoscalers::restore(&scalers), recheck: later.map(|(_, due)| due), ..Plan::default() }
        }
    };
    plan.recheck = earliest(plan.recheck, expiry);
    plan.release_idle_fields(workload.as_ref(), &scalers);
    if namespace.is_enabled() {
        plan.recommendations = status::acceptances(&index.cluster, namespace, &id.workload, inputs.now);
    }
    Ok(plan)
}

/// Reconciles with no cluster to ask: every request for an input gets the answer given here, and no resize is
/// rate-limited.
pub fn reconcile_offline(
    index: &Index,
    id: &WorkloadId,
    usage: &Usage,
    precheck: &Result<(), FailedPrecheck>,
    now: Timestamp,
) -> Plan {
    let mut inputs = Inputs { now, resize_tokens: usize::MAX, ..Inputs::default() };
    loop {
        match reconcile(index, id, &inputs) {
            Ok(plan) => return plan,
            Err(InputRequest::Usage(_)) => inputs.usage = Some(usage.clone()),
            Err(InputRequest::Precheck(pod)) => inputs.prechecks.push(Precheck { pod, outcome: precheck.clone() }),
        }
    }
}

/// Plans the next step of one Pod's startup boost.
pub fn reconcile_boost(index: &Index, key: &ObjectKey, now: Timestamp) -> Option<PodWrite<BoostStep>> {
    if index.cluster.stale.contains_key(&Kind::Pod) {
        return None;
    }
    let (pod, workload) = index.pod(key)?;
    let step = boost::next_step(pod, workload.as_ref(), now)?;
    // Each start of a container can bring a boost of its own.
    Some(PodWrite { goal: pod.restarts().to_string(), ..PodWrite::new(pod, workload.as_ref(), step) })
}

#[cfg(test)]
mod estate_tests;
#[cfg(test)]
mod role_tests;
#[cfg(test)]
mod tests;
