//! Checks that the stored history of usage leaves etcd room.

use crate::api::sizing::Sizing;
use crate::tools::inspect::{Inspector, sizings};
use crate::tools::views::checkup::Diagnosis;
use crate::tools::views::checkup::Health::{Ok as Passed, Skipped, Warning};

/// What a container's history comes to after 15 days.
const KIB_PER_CONTAINER: usize = 24;
/// An eighth of etcd's default quota. etcd also keeps each rewritten history until it compacts.
const MAX_MIB: usize = 256;

/// `in_scope` has the Sizings that the doctor has listed already.
pub async fn check(inspector: &Inspector, in_scope: Option<&[Sizing]>) -> Diagnosis {
    let deployments = inspector.deployments().await.unwrap_or_default();
    let containers = deployments.iter().flat_map(|one| &one.spec.template.spec).flat_map(|pod| &pod.containers);
    if containers.flat_map(|one| &one.args).any(|args| args.join("=").contains("--history-store=prometheus")) {
        return Passed.because("Prometheus keeps the past, and etcd only a summary");
    }
    // etcd holds every namespace's history, whichever one the doctor was asked about.
    let count = match (in_scope, &inspector.scope) {
        (Some(all), None) => Ok(count_containers(all)),
        _ => sizings::list(&inspector.client, None, None).await.map(|all| count_containers(&all)),
    };
    count.map_or_else(|_| Skipped.because("it takes the Sizings of every namespace, which cannot be read"), in_cluster)
}

fn count_containers(sizings: &[Sizing]) -> usize {
    let statuses = sizings.iter().filter_map(|sizing| sizing.status.as_ref());
    statuses.map(|status| status.baseline.len() + status.injected.len()).sum()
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
    fn injected_sidecars_count_as_containers() {
        let status = serde_json::json!({"baseline": {"app": {}}, "injected": {"proxy": {}}});
        let sizing = serde_json::json!({"metadata": {}, "spec": {"targetRef": {"kind": "Deployment", "name": "web"}}, "status": status});
        assert_eq!(count_containers(&[serde_json::from_value(sizing).unwrap()]), 2);
    }

    #[test]
    fn prometheus_is_suggested_well_before_history_fills_etcd() {
        assert_eq!([10_000, 11_000].map(|containers| in_cluster(containers).result), [Passed, Warning]);
    }
}
