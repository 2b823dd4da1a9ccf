//! What a namespace keeps in order to work out its groups and node classes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::model::workload::WorkloadRef;

#[derive(Default)]
pub struct Derived {
    pub rules: Rules,
    /// What each DaemonSet with node classes says of its replicas, before those are shared out among them.
    pub desired_pods: BTreeMap<WorkloadRef, u32>,
    /// The Pods of those DaemonSets, each after its node.
    pub pods_by_node: BTreeSet<(String, String)>,
    /// The names of Pods that have ended, each with its group, oldest first.
    pub ended_runs: VecDeque<(String, WorkloadRef)>,
}

/// The settings that decide which workload a Pod belongs to.
#[derive(Default, PartialEq)]
pub struct Rules {
    pub group_keys: Vec<String>,
    pub class_labels: BTreeMap<WorkloadRef, String>,
}
