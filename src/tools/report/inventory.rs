//! What a report needs of nodes, Pods and namespaces beyond what the index holds, and of all of them.

use crate::model::scaler::ScalerKind;
use crate::model::workload::WorkloadId;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::keys::PREFIX;
use crate::formats::kubernetes::peers::read_peer_rules;
use crate::formats::kubernetes::{Object, constraints, parse, running, scalers};
use crate::index::{Index, Kind, ObjectKey};
use crate::model::peers::PeerRules;
use crate::model::placement::Node;
use crate::model::running::RunningPod;
use crate::model::selector::Labels;
use crate::settings::Layer;

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const KEEP_NODE: [&str; 2] = ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];

/// An autoscaler's taints on a node that it is removing, which say nothing of the node's pool.
const LEAVING: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];

#[derive(Default)]
pub struct Inventory {
    pub nodes: BTreeMap<String, Machine>,
    pub pods: BTreeMap<ObjectKey, (RunningPod, Arc<PeerRules>)>,
    /// Each namespace's labels and settings, whether or not it has opted in.
    pub namespaces: BTreeMap<String, (Labels, Layer)>,
    /// The workloads that have an HPA. The index has only those that scale on CPU or memory.
    pub autoscaled: BTreeSet<WorkloadId>,
    /// Why nodes or Pods are missing, if any may be.
    pub gap: Option<String>,
}

#[derive(Clone)]
pub struct Machine {
    pub node: Node,
    /// Why the node stays, whatever runs on it.
    pub stays: Option<&'static str>,
}

impl Inventory {
    pub const KINDS: [Kind; 4] =
        [Kind::Namespace, Kind::Node, Kind::Pod, Kind::Scaler(ScalerKind::HorizontalPodAutoscaler)];

    /// Takes in an object, if it is of one of [`Self::KINDS`].
    pub fn add(&mut self, kind: &Kind, key: ObjectKey, json: &str) {
        let name = key.name.clone();
        if let Err(problem) = self.try_add(kind, key, json) {
            self.gap = Some(format!("{} {name} cannot be read: {problem}", kind.name()));
        }
    }

    /// Notes a gap if over a tenth of the workloads' replicas have no Pod, as when files leave Pods or ReplicaSets out.
    pub fn check_pods_against(&mut self, index: &Index) {
        let lasting = index.workloads().filter(|workload| !workload.kind().is_batch());
        let counts = lasting.map(|workload| (workload.pods().len(), workload.replicas() as usize));
        let (found, wanted) = counts.fold((0, 0), |all, (found, wanted)| (all.0 + found.min(wanted), all.1 + wanted));
        if !self.pods.is_empty() && found * 10 < wanted * 9 {
            self.gap.get_or_insert(format!(
                "the files have Pods for {found} of the workloads' {wanted} replicas; add every Pod, and the ReplicaSets that own them"
            ));
        }
    }

    fn try_add(&mut self, kind: &Kind, key: ObjectKey, json: &str) -> Result<(), String> {
        let metadata = || parse::<Object<'_>>(json).map(|object| object.metadata);
        match kind {
            Kind::Namespace => {
                let metadata = metadata()?;
                self.namespaces.insert(key.name, (metadata.labels.to_labels(), Layer::from_object(&metadata)));
            }
            Kind::Node => {
                let (mut node, metadata) = (constraints::read_node(json)?, metadata()?);
                node.taints.retain(|taint| !LEAVING.contains(&taint.key.as_str()));
                let is_control_plane = CONTROL_PLANE.iter().any(|&label| node.labels.contains_key(label));
                let is_kept = KEEP_NODE.iter().any(|key| metadata.annotation(key) == Some("true"));
                let stays = is_control_plane
                    .then_some("the control plane")
                    .or(is_kept.then_some("an annotation that keeps the node"));
                self.nodes.insert(key.name, Machine { node, stays });
            }
            Kind::Pod => {
                if let Some(pod) = running::read_pod(json, PREFIX)?.filter(|pod| !pod.failed && !pod.terminating) {
                    let rules = read_peer_rules(json, &key.namespace)?;
                    self.pods.insert(key, (pod, rules.into()));
                }
            }
            Kind::Scaler(_) => {
                self.autoscaled.extend(
                    scalers::read_target(json).map(|workload| WorkloadId { namespace: key.namespace, workload }),
                );
            }
            _ => {}
        }
        Ok(())
    }
}
