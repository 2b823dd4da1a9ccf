//! Checks that snug's ServiceAccounts may do what their roles need.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::Api;

use super::check::{CheckResult, REINSTALL, first_few};
use crate::cluster::{CallError, call, post_params};
use crate::tools::inspect::Inspector;
use crate::tools::views::checkup::Health::{Failed, Ok as Passed, Skipped};

const ALL: &str = "webhook,applier,recommender";
const LEADERS: &str = "applier,recommender";

/// Each row has roles, verbs, an API group and resources. A resource may end in `:NAME`, and starts with `~` if it is
/// in snug's own namespace. Permissions that depend on a chart value or on another project are left out.
const NEEDS: [(&str, &str, &str, &str); 21] = [
    (
        ALL,
        "list watch",
        "",
        "namespaces nodes limitranges resourcequotas ~configmaps:cluster-defaults ~configmaps:snug-off",
    ),
    (ALL, "list watch", "apps", "deployments statefulsets daemonsets replicasets"),
    (ALL, "list watch", "batch", "jobs cronjobs"),
    (ALL, "list watch", "autoscaling", "horizontalpodautoscalers"),
    (ALL, "list watch", "autoscaling.k8s.io", "verticalpodautoscalers"),
    (ALL, "list watch", "snug.dev", "autoscalingpolicies recommendationpolicies recommendations sizings"),
    (
        "webhook",
        "get update",
        "admissionregistration.k8s.io",
        "mutatingwebhookconfigurations:snug validatingwebhookconfigurations:snug",
    ),
    (LEADERS, "list watch", "", "pods"),
    (LEADERS, "list watch", "snug.dev", "metricprofiles"),
    (LEADERS, "get", "", "nodes/stats"),
    // The chart also grants `patch`, without which a repeated Event is only created again.
    (LEADERS, "create", "events.k8s.io", "events"),
    (LEADERS, "create", "coordination.k8s.io", "~leases"),
    ("applier", "patch", "", "pods pods/resize"),
    ("applier", "get", "", "nodes/configz"),
    ("applier", "create", "", "pods/eviction ~pods"),
    ("applier", "list watch", "", "persistentvolumeclaims"),
    ("applier", "get patch", "apps", "deployments statefulsets daemonsets replicasets"),
    ("applier", "create delete", "snug.dev", "sizings"),
    ("applier", "update", "snug.dev", "sizings/status"),
    ("recommender", "create patch", "snug.dev", "recommendations usagehistories"),
    ("recommender", "list", "snug.dev", "usagehistories"),
];

pub async fn check(inspector @ Inspector { own_namespace, .. }: &Inspector) -> CheckResult {
    let pods = inspector.deployments().await?.into_iter().filter_map(|deployment| deployment.spec.template.spec);
    let mut accounts = Vec::new();
    let mut lacking = Vec::new();
    for pod in pods {
        let account = pod.service_account_name.unwrap_or("default".into());
        let mut args = pod.containers.iter().flat_map(|container| container.args.iter().flatten());
        let roles = args.find_map(|arg| arg.strip_prefix("--roles=")).unwrap_or(ALL);
        let answers =
            try_join_all(needs(roles, own_namespace).map(|need| missing_permission(inspector, &account, need))).await?;
        lacking.extend(answers.into_iter().flatten());
        accounts.push(account);
    }
    Ok(match (&accounts[..], &lacking[..]) {
        ([], _) => {
            Skipped.because(format!("{own_namespace} has no Deployment of snug, and so no ServiceAccount to check"))
        }
        (_, []) => Passed.because(format!("snug may do all that it needs, as {}", accounts.join(", "))),
        _ => Failed.because(first_few(&lacking)).fix(REINSTALL),
    })
}

fn needs(roles: &str, own_namespace: &str) -> impl Iterator<Item = ResourceAttributes> {
    let rows = NEEDS.iter().filter(move |(needed_by, ..)| needed_by.split(',').any(|role| roles.contains(role)));
    rows.flat_map(move |(_, verbs, group, resources)| {
        let pairs = resources.split(' ').flat_map(|resource| verbs.split(' ').map(move |verb| (resource, verb)));
        pairs.map(move |(written, verb)| {
            let split = |text: &'static str, at| text.split_once(at).map_or((text, None), |(a, b)| (a, Some(b.into())));
            let (resource, name) = split(written.trim_start_matches('~'), ':');
            let (resource, subresource) = split(resource, '/');
            let [group, resource, verb] = [*group, resource, verb].map(|text| Some(text.into()));
            let namespace = written.starts_with('~').then(|| own_namespace.into());
            ResourceAttributes { group, resource, subresource, name, namespace, verb, ..ResourceAttributes::default() }
        })
    })
}

async fn missing_permission(
    Inspector { client, own_namespace, .. }: &Inspector,
    account: &str,
    need: ResourceAttributes,
) -> Result<Option<String>, CallError> {
    let resource = [&need.resource, &need.subresource].into_iter().flatten().cloned().collect::<Vec<_>>().join("/");
    let problem = format!("{account} may not {} {resource}", need.verb.as_deref().unwrap_or_default());
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{own_namespace}:{account}")),
        groups: Some(vec![
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{own_namespace}"),
        ]),
        resource_attributes: Some(need),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = call("ask what snug may do", Api::all(client.clone()).create(&post_params(), &review)).await?;
    Ok(answer.status.is_none_or(|status| !status.allowed).then_some(problem))
}
