//! The Pods that the nodes have to hold at the busiest hour of the last day.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::inventory::Inventory;
use super::packing::{Resident, Tie};
use crate::index::{IndexedWorkload, ObjectKey};
use crate::model::history::{History, Track};
use crate::model::peers::{HOSTNAME, PeerRules};
use crate::model::resources::ByResource;
use crate::model::running::RunningPod;
use crate::model::time::earlier_by;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::reconcile::fleet_summary::Footprint;
use crate::tools::estate::Estate;

#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    Present,
    /// What snug would lead to.
    Attainable,
}

/// Returns `None` for a Pod that no node has room for, and that therefore takes none.
pub fn as_it_is(key: &ObjectKey, pod: &RunningPod, peers: &Arc<PeerRules>) -> Option<Resident> {
    let owner = pod.controller.as_ref().map(|owner| &owner.reference);
    let tie = match owner {
        Some(owner) if owner.kind == WorkloadKind::DaemonSet || owner.kind.name() == "Node" => Some(Tie::Daemon),
        None => Some(Tie::Unmovable("has no controller to replace it")),
        _ if pod.protected_by.is_some() => Some(Tie::Unmovable("asks not to be disrupted")),
        _ if pod.spec.placement.is_pinned() || peers.keeps.iter().any(|key| key == HOSTNAME) => {
            Some(Tie::Unmovable("has an affinity for its node"))
        }
        _ => None,
    };
    pod.unschedulable.is_none().then(|| Resident {
        subject: format!("{}/{}", key.namespace, owner.map_or(format!("pod/{}", key.name), ToString::to_string)),
        namespace: key.namespace.clone(),
        home: pod.node.clone(),
        requests: pod.spec.footprint().requests.to_figures(),
        placement: pod.spec.placement.clone(),
        peers: peers.clone(),
        tie,
    })
}

pub fn at_the_peak(estate: &Estate, inventory: &Inventory, sizes: Sizes) -> Vec<Resident> {
    let mut others = Vec::new();
    let mut by_workload = HashMap::<WorkloadId, Vec<Resident>>::new();
    for (key, (pod, peers)) in &inventory.pods {
        let resident = as_it_is(key, pod, peers);
        match estate
            .index
            .pod(key)
            .and_then(|(_, workload)| workload)
            .filter(|workload| workload.is_in_enabled_namespace())
        {
            Some(workload) => by_workload.entry(workload.id()).or_default().extend(resident),
            None => others.extend(resident),
        }
    }
    let days: Vec<Day<'_>> =
        estate.index.workloads().map(|workload| Day::new(estate, inventory, workload, sizes)).collect();
    let hours = (0..24).map(SignedDuration::from_hours);
    let total =
        |ago: SignedDuration| days.iter().map(|day| day.requests(ago).in_cores() * day.pods(ago) as f64).sum::<f64>();
    let peak = hours.map(|ago| (total(ago), ago)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1;
    for day in &days {
        others.extend(day.residents(by_workload.remove(&day.workload.id()).unwrap_or_default(), peak));
    }
    others.extend(by_workload.into_values().flatten());
    others
}

/// How one workload's Pods and their size have gone over the last day.
struct Day<'a> {
    workload: IndexedWorkload<'a>,
    usage: Option<(&'a History, Timestamp)>,
    per_pod: Footprint,
    sizes: Sizes,
    /// Whether its count of Pods follows a load or a schedule. Any other's rises only in a rollout.
    scales: bool,
    follows_load: bool,
}

impl<'a> Day<'a> {
    fn new(estate: &'a Estate, inventory: &Inventory, workload: IndexedWorkload<'a>, sizes: Sizes) -> Self {
        Self {
            usage: estate.usage.get(&workload.id()).map(|past| (&past.history, past.until)),
            per_pod: workload.status().map(Footprint::per_pod).unwrap_or_default(),
            scales: workload.kind().is_batch()
                || *workload.kind() == WorkloadKind::Service
                || inventory.autoscaled.contains(&workload.id()),
            follows_load: workload.last_target().is_some_and(|target| target.raises_at_once),
            workload,
            sizes,
        }
    }

    /// Lists what each container had in a track, this long before the end of the history.
    fn values(&self, track: Track, ago: SignedDuration) -> impl Iterator<Item = f64> {
        self.usage.into_iter().flat_map(move |(history, until)| {
            history.values().filter_map(move |one| one.get(track, earlier_by(until, ago)))
        })
    }

    fn pods(&self, ago: SignedDuration) -> usize {
        let then = self.values(Track::Pods, ago).fold(0.0, f64::max).round() as usize;
        let now = if self.workload.kind().is_batch() { 0 } else { self.workload.replicas() as usize };
        // A CronJob's Pods of one slot mostly follow each other.
        let most = if *self.workload.kind() == WorkloadKind::CronJob {
            self.workload.replicas().max(1) as usize
        } else {
            usize::MAX
        };
        if self.scales { then.min(most).max(now) } else { now }
    }

    fn requests(&self, ago: SignedDuration) -> ByResource<f64> {
        let size = if self.sizes == Sizes::Present { self.per_pod.requested } else { self.per_pod.attainable };
        let then = if self.follows_load { self.values(Track::CpuRequest, ago).sum() } else { 0.0 };
        ByResource { cpu: size.cpu.max(then), ..size }
    }

    /// Gives the workload's Pods their size, and adds the Pods that it had at the peak and has not now.
    fn residents(&self, mut residents: Vec<Resident>, peak: SignedDuration) -> Vec<Resident> {
        let (id, requests) = (self.workload.id(), self.requests(peak));
        let is_resized =
            self.follows_load || (self.sizes == Sizes::Attainable && self.per_pod.attainable != self.per_pod.requested);
        for resident in &mut residents {
            resident.subject = format!("{}/{}", id.namespace, id.workload);
            resident.requests = if is_resized { requests } else { resident.requests };
        }
        if self.scales {
            let model = residents.first().cloned().unwrap_or_else(|| Resident {
                subject: format!("{}/{}", id.namespace, id.workload),
                namespace: id.namespace.clone(),
                home: None,
                requests,
                placement: self.workload.representative_pod().placement,
                peers: Arc::default(),
                tie: None,
            });
            residents.resize(residents.len().max(self.pods(peak)), Resident { tie: None, ..model });
        }
        residents
    }
}
