//! Backs out an increase that has cost a Pod its place on a node, whether that is the raised Pod or any other.

use jiff::SignedDuration;

use super::analysis::Analysis;
use super::holds::{LONGEST_BACK_OFF, STRIKE_RETENTION};
use crate::api::guard::NoRoom;
use crate::index::WaitingPod;
use crate::model::event::Event;
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Amounts, Resource};
use crate::model::running::{RunningPod, Termination};
use crate::model::time::{doubling, earliest, later_by, stored};

/// How long one of the workload's own Pods may wait for room that an increase has cost it.
const SCHEDULING_TIMEOUT: SignedDuration = SignedDuration::from_secs(20);
/// The same for another workload's Pod, for which running Pods would have to shrink.
const NEIGHBOUR_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// The same for any Pod that names no node, where `largestNode` says that nodes are added on demand.
const NEW_NODE_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_hours(1);
/// How often an increase is backed out for one Pod that goes on waiting, which backing out evidently does not help.
const MAX_STRIKES: u32 = 8;

/// Brings the record of increases that are backed out up to date. `snug apply` ends them all. Pods keep an increase
/// after its target has gone, so this does not depend on one.
pub fn update(analysis: &mut Analysis<'_>) {
    let Analysis { workload, is_applied, now, .. } = *analysis;
    let expiry = |record: &NoRoom| Some(later_by(record.until.0, STRIKE_RETENTION)).filter(|&expiry| now < expiry);
    analysis.record.no_room.retain(|record| {
        expiry(record).is_some() || workload.nodes().occupancy.waiting().any(|pod| has_given_up_on(record, pod))
    });
    for record in &mut analysis.record.no_room {
        analysis.recheck = earliest(analysis.recheck, expiry(record));
        if is_applied {
            record.until = record.until.clone().min(stored(now));
        }
        if record.until.0 <= now {
            record.nodes.clear();
        }
    }
    for pod in workload.pods_past_and_present() {
        for resource in Resource::ALL.into_iter().filter(|&resource| pod.increase[resource] > Quantity::ZERO) {
            check_own_place(analysis, pod, resource);
            check_crowding(analysis, pod, resource);
        }
    }
    for resource in Resource::ALL {
        let Some(NoRoom { cause, until, .. }) = analysis.record.backed_out(resource, now).cloned() else { continue };
        let message = format!("{cause}, so new Pods request no more {resource} than their template until {}", until.0);
        analysis.reasons.push(Code::IncreaseBackedOut.because(message));
        analysis.recheck_at(until.0);
    }
}

/// Looks at whether a raised Pod was rejected, or waits for room that it would not need at its template's size.
fn check_own_place(analysis: &mut Analysis<'_>, pod: &RunningPod, resource: Resource) {
    let Analysis { workload, now, .. } = *analysis;
    if analysis.record.backed_out(resource, now).is_some() {
        return;
    }
    let is_rejected = pod.termination == Some(Termination::Rejection(resource))
        && pod.last_transition.is_none_or(|at| {
            let is_answered = |record: &NoRoom| record.resource == resource && at < record.until.0;
            now < later_by(at, FIRST_BACK_OFF) && !analysis.record.no_room.iter().any(is_answered)
        });
    let is_short = pod.unschedulable.is_some_and(|found| found.short_of[resource]);
    let waiting = if is_short { workload.nodes().occupancy.waiting_pod(&pod.uid) } else { None };
    let what = match waiting {
        Some(waiting) if has_waited(analysis, waiting, SCHEDULING_TIMEOUT) => {
            if !workload.nodes().would_schedule(waiting) && workload.nodes().node_to_clear(waiting).is_none() {
                // No watch reports that a node has gained room.
                return analysis.recheck_at(later_by(now, SCHEDULING_TIMEOUT));
            }
            "could not be scheduled"
        }
        None if is_rejected => "was rejected by its kubelet",
        _ => return,
    };
    let request = resource.request().show(pod.spec.footprint().requests[resource]);
    back_out(analysis, resource, format!("Pod {} {what} with a {resource} request of {request}", pod.name), None);
}

/// Looks at whether a raised Pod holds room that a waiting Pod needs.
fn check_crowding(analysis: &mut Analysis<'_>, pod: &RunningPod, resource: Resource) {
    let workload = analysis.workload;
    let nodes = workload.nodes();
    if pod.failed || pod.terminating || pod.termination.is_some() {
        return;
    }
    let Some(node) = pod.node.as_ref().and_then(|name| nodes.all().get(name)) else { return };
    for waiting in nodes.occupancy.waiting() {
        if analysis.record.backed_out(resource, analysis.now).is_some_and(|record| record.nodes.contains(&node.name))
            || analysis.record.no_room.iter().any(|record| {
                record.resource == resource && record.until.0 <= analysis.now && has_given_up_on(record, waiting)
            })
            || nodes.occupancy.has_room_for(node, resource, waiting.requests, Amounts::default())
            || nodes.occupancy.is_crowded_out(node, waiting).then(|| nodes.node_to_clear(waiting)).flatten()
                != Some(node)
        {
            continue;
        }
        let is_own = workload.pods().iter().any(|own| own.pod.uid == waiting.uid);
        if (is_own || !waiting.is_expendable)
            && has_waited(analysis, waiting, if is_own { SCHEDULING_TIMEOUT } else { NEIGHBOUR_TIMEOUT })
        {
            // Another namespace's names are not this one's to see.
            let who = if is_own { format!("Pod {}", waiting.name) } else { "another workload's Pod".into() };
            let cause = format!(
                "{who} could not be scheduled because snug's {resource} increases took the room on node {}",
                node.name
            );
            back_out(analysis, resource, cause, Some(&node.name));
        }
    }
}

fn has_given_up_on(record: &NoRoom, pod: &WaitingPod) -> bool {
    record.strikes >= MAX_STRIKES && pod.since < record.at.0
}

fn has_waited(analysis: &mut Analysis<'_>, pod: &WaitingPod, timeout: SignedDuration) -> bool {
    let may_get_a_node = analysis.workload.cluster_settings().may_add_a_node_for(&pod.placement);
    let due = later_by(pod.since, if may_get_a_node { NEW_NODE_TIMEOUT } else { timeout });
    analysis.recheck_at(due);
    due <= analysis.now
}

fn back_out(analysis: &mut Analysis<'_>, resource: Resource, cause: String, node: Option<&String>) {
    let now = analysis.now;
    analysis.record_change(Event::warning(
        Code::IncreaseBackedOut.because(format!("{cause}, so snug takes its increase back")),
    ));
    let earlier = analysis.record.no_room.extract_if(.., |record| record.resource == resource).next();
    let mut record = match earlier {
        Some(earlier) if now < earlier.until.0 => earlier,
        earlier => {
            let strikes = earlier.map_or(1, |earlier| earlier.strikes.saturating_add(1));
            let until = stored(later_by(now, doubling(FIRST_BACK_OFF, strikes).min(LONGEST_BACK_OFF)));
            NoRoom { resource, cause, at: stored(now), until, nodes: Vec::new(), strikes }
        }
    };
    record.nodes.extend(node.cloned());
    analysis.record.no_room.push(record);
}
