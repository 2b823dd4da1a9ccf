//! Checks that usage arrives, and names the chart's value that fixes a source that fails.

use super::workloads::summarize;
use crate::api::sizing::Sizing;
use crate::reconcile::fleet_summary::Problem;
use crate::tools::views::checkup::Diagnosis;
use crate::tools::views::checkup::Health::{Failed, Ok as Passed, Skipped, Warning};

/// Phrases in a failed read of Prometheus, and the fix for each. The first that matches counts.
const PROMETHEUS_FIXES: [(&[&str], &str); 4] = [
    (
        &["answered 401", "answered 403"],
        "set prometheus.tokenKey or passwordKey. For Amazon's, Azure's, Google's or OpenShift's service set \
         prometheus.provider, and give the identity in serviceAccount.annotations the right to query",
    ),
    (&["certificate"], "set prometheus.caKey, or on OpenShift prometheus.provider=openshift"),
    (&["several clusters"], "set prometheus.clusterLabel"),
    (
        &["connect", "lookup", "tunnel", "unreachable", "did not answer"],
        "check prometheus.url. Behind a proxy, set HTTPS_PROXY and NO_PROXY in extraEnv",
    ),
];

pub fn check(sizings: &[Sizing]) -> Diagnosis {
    let recommenders = sizings.iter().filter_map(|sizing| sizing.status.as_ref()?.recommender.as_ref());
    let source = recommenders.map(|recommender| &recommender.source).find(|source| !source.is_empty());
    match (summarize(Problem::StaleUsage, sizings), source) {
        (Some(problem), _) => Failed.because(&problem).fix(fix(&problem)),
        (_, Some(source)) => Passed.because(format!("usage comes from {source}")),
        _ if sizings.is_empty() => Skipped.because("there is no workload to measure"),
        _ => Warning
            .because("no usage has been read yet")
            .fix("wait a minute, and check that a replica has the role recommender"),
    }
}

fn fix(problem: &str) -> &'static str {
    let of_prometheus = problem.split_once("cannot read Prometheus").and_then(|(_, cause)| {
        let cause = cause.to_lowercase();
        PROMETHEUS_FIXES.into_iter().find(|(phrases, _)| phrases.iter().any(|phrase| cause.contains(phrase)))
    });
    let otherwise = "follow that message. For self-signed kubelets set kubeletInsecureTLS; for Prometheus check its \
                     address, credentials and scrapes";
    of_prometheus.map_or(otherwise, |(_, fix)| fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_of_prometheus_is_answered_with_the_value_that_fixes_it() {
        for (cause, expected) in [
            ("it answered 403; check the credentials", "prometheus.provider"),
            ("invalid peer certificate: UnknownIssuer", "prometheus.caKey"),
            ("it holds this namespace of several clusters", "prometheus.clusterLabel"),
            ("Connection refused (os error 111)", "HTTPS_PROXY"),
            ("failed to lookup address information", "HTTPS_PROXY"),
        ] {
            assert!(fix(&format!("cannot read Prometheus at https://metrics: {cause}")).contains(expected), "{cause}");
        }
        assert!(fix("the kubelet's certificate is self-signed").contains("kubeletInsecureTLS"));
    }
}
