//! Checks that the stored history of usage leaves etcd room.

use k8s_openapi::api::apps::v1::Deployment;

use crate::api::sizing::Sizing;
use crate::tools::views::checkup::Diagnosis;
use crate::tools::views::checkup::Health::{Ok as Passed, Warning};

/// What a container's history comes to after 15 days.
const KIB_PER_CONTAINER: usize = 24;
/// An eighth of etcd's default quota. etcd also keeps each rewritten history until it compacts.
const MAX_MIB: usize = 256;

pub fn check(sizings: &[Sizing], deployments: &[Deployment]) -> Diagnosis {
    let containers = deployments.iter().flat_map(|one| &one.spec.template.spec).flat_map(|pod| &pod.containers);
    if containers.flat_map(|one| &one.args).any(|args| args.join("=").contains("--history-store=prometheus")) {
        return Passed.because("Prometheus keeps the past, and etcd only a summary");
    }
    let statuses = sizings.iter().filter_map(|sizing| sizing.status.as_ref());
    in_cluster(statuses.map(|status| status.baseline.len() + status.injected.len()).sum())
}

fn in_cluster(containers: usize) -> Diagnosis {
    let mebibytes = (containers * KIB_PER_CONTAINER).div_ceil(1024);
    let message = format!("the usage of {containers} containers comes to at most {mebibytes} MiB in etcd");
    if mebibytes <= MAX_MIB {
        return Passed.because(message);
    }
    Warning
        .because(message + ", whose quota is 2 GiB by default")
        .fix("set the chart's prometheus.url and history.store=prometheus")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prometheus_is_suggested_well_before_history_fills_etcd() {
        assert_eq!([10_000, 11_000].map(|containers| in_cluster(containers).result), [Passed, Warning]);
    }
}
