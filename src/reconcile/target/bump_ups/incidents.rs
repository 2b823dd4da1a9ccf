//! Finds the OOM kills and episodes of CPU pressure that have not been counted yet, and the kills that are near.

use jiff::Timestamp;

use crate::api::reliability::Episode;
use crate::index::IndexedWorkload;
use crate::index::originals::{boost_on, enforced};
use crate::model::event::Event;
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Resource, Resources};
use crate::model::running::RunningPod;
use crate::model::usage::{Pressure, Usage};

#[derive(Clone, Copy)]
pub struct NewIncident<'a> {
    pub at: Timestamp,
    pub resource: Resource,
    pub pod: &'a RunningPod,
    pub container: &'a str,
    /// What the container really had. Unset for an init container, which snug does not size.
    pub size: Option<Resources>,
}

impl NewIncident<'_> {
    pub fn event(&self) -> Event {
        let Self { pod, container, resource, .. } = self;
        let size = self.size.unwrap_or_default();
        Event::warning(match resource {
            Resource::Memory => {
                let limit = size
                    .limits
                    .memory
                    .map(|limit| format!(" at a memory limit of {}", resource.show(limit)))
                    .unwrap_or_default();
                let rest = if self.size.is_none() {
                    "; snug does not raise an init container after a kill, so raise its memory by hand"
                } else {
                    ""
                };
                Code::OOMKilled.because(format!("Pod {}: container {container} was OOM-killed{limit}{rest}", pod.name))
            }
            Resource::Cpu => {
                let node = pod.node.as_deref().unwrap_or_default();
                let request = resource.request().show(size.requests.cpu);
                Code::CPUPressure.because(format!(
                    "Pod {}: container {container} uses more than its cpu request of \
                     {request} on node {node}, which is short of CPU",
                    pod.name
                ))
            }
        })
    }
}

/// Finds the OOM kills that are not in `counted`, and brings that list up to date.
pub fn kills<'a>(workload: &IndexedWorkload<'a>, counted: &mut Vec<String>, now: Timestamp) -> Vec<NewIncident<'a>> {
    let mut before = std::mem::take(counted);
    before.sort();
    let mut found = Vec::new();
    let present = workload.pods().into_iter().chain(workload.failed_pods()).map(|own| own.pod);
    for pod in present.chain(workload.pods_with_unsaved_kills()) {
        for (status, kill) in pod.statuses.iter().flat_map(|status| status.kills.iter().map(move |kill| (status, kill)))
        {
            if before.binary_search(&kill.id).is_err() && !counted.contains(&kill.id) {
                let at = kill.at.unwrap_or(now).min(now);
                let size = enforced(pod).get(&status.name).copied();
                found.push(NewIncident { at, resource: Resource::Memory, pod, container: &status.name, size });
            }
            counted.push(kill.id.clone());
        }
    }
    // A failed Pod is out of sight while its ReplicaSet has no replicas, and can come back.
    before.retain(|id| !counted.contains(id) && workload.failed_pod_shows_kill(id));
    counted.extend(before);
    counted.sort();
    counted.dedup();
    found.sort_by_key(|incident| incident.at);
    found
}

/// Finds the containers whose memory is about to reach the limit that they still have.
pub fn near_limit<'a>(workload: &IndexedWorkload<'a>, now: Timestamp) -> Vec<NewIncident<'a>> {
    let each = workload.near_limit().iter().filter_map(|near| {
        let pod = workload.pods().into_iter().find(|own| own.pod.uid == near.pod_uid)?.pod;
        let size = enforced(pod).remove(&near.name).filter(|size| size.limits.memory == Some(near.limit));
        size.is_some().then_some(NewIncident { at: now, resource: Resource::Memory, pod, container: &near.name, size })
    });
    each.collect()
}

/// Opens and closes episodes of CPU pressure. A node that does not answer is unknown, so its episode stays open.
pub fn pressure<'a>(
    workload: &IndexedWorkload<'a>,
    episodes: &mut Vec<Episode>,
    now: Timestamp,
) -> Vec<NewIncident<'a>> {
    let nodes = workload.nodes();
    let pods = workload.pods();
    let is_home = |node: &String| pods.iter().any(|own| own.pod.node.as_ref() == Some(node));
    episodes.retain(|Episode { node, .. }| is_home(node) && nodes.pressure(node) != Some(&Pressure::Calm));
    let mut found = Vec::new();
    // A Pod that is starting uses more than it will need.
    for pod in pods.into_iter().map(|own| own.pod).filter(|pod| !pod.terminating && boost_on(pod).is_none()) {
        let Some((node, usage)) =
            pod.node.as_ref().and_then(|node| Some((node, usage_under_pressure(workload, node, now)?.get(&pod.uid)?)))
        else {
            continue;
        };
        for container in pod.spec.long_running() {
            let request = container.resources.requests.cpu.filter(|&request| request > Quantity::ZERO);
            let episode = Episode { node: node.clone(), container: container.name.clone() };
            if request.is_some()
                && usage.get(container.name_in_spec()).is_some_and(|used| used.cpu > request)
                && !episodes.contains(&episode)
            {
                episodes.push(episode);
                found.push(NewIncident {
                    at: now,
                    resource: Resource::Cpu,
                    pod,
                    container: &container.name,
                    size: Some(container.resources),
                });
            }
        }
    }
    found
}

pub fn is_high(workload: &IndexedWorkload<'_>, node: &str, now: Timestamp) -> bool {
    usage_under_pressure(workload, node, now).is_some()
}

fn usage_under_pressure<'a>(workload: &IndexedWorkload<'a>, node: &str, now: Timestamp) -> Option<&'a Usage> {
    match workload.nodes().recent_pressure(node, now)? {
        Pressure::High { pods, .. } => Some(pods),
        _ => None,
    }
}
