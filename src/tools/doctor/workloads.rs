//! Checks that snug has workloads and their usage, and that no other autoscaler works against it.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::check::{CheckResult, first_few};
use crate::api::keys::{ENABLED_LABEL, SYSTEM_NAMESPACES};
use crate::api::sizing::Sizing;
use crate::cluster::call;
use crate::model::resources::Resource;
use crate::reconcile::coverage::Coverage;
use crate::reconcile::fleet_summary::{Problem, problems};
use crate::tools::inspect::{Inspector, snapshot};
use crate::tools::views::checkup::Diagnosis;
use crate::tools::views::checkup::Health::{Failed, Ok as Passed, Skipped, Warning};
use crate::tools::views::coverage;

/// Right-sizers whose annotations snug reads too, so that both would act on the same workloads.
const OTHER_RIGHT_SIZERS: [&str; 2] = ["stormforge", "cloudpilot"];

/// The share of a namespace's requests below which the rest is worth a warning.
const ENOUGH_COVERAGE: f64 = 0.9;

pub async fn namespaces(Inspector { client, own_namespace, scope }: &Inspector) -> CheckResult {
    let api = Api::<Namespace>::all(client.clone());
    let all = match scope {
        Some(name) => Vec::from_iter(call("read the namespace", api.get_opt(name)).await?),
        None => call("list namespaces", api.list(&ListParams::default().labels(ENABLED_LABEL))).await?.items,
    };
    let mut enabled = Vec::new();
    let mut ignored = Vec::new();
    for (name, value) in all.iter().filter_map(|one| Some((one.name_any(), one.labels().get(ENABLED_LABEL)?))) {
        match value.as_str() {
            "false" => {}
            _ if name == *own_namespace || SYSTEM_NAMESPACES.contains(&name.as_str()) => {
                ignored.push(format!("{name}, which snug never touches"))
            }
            "true" => enabled.push(name),
            other => ignored.push(format!("{name}, where it is {other:?} and not \"true\"")),
        }
    }
    let is_home_labelled = ignored.iter().any(|one| one.starts_with(&format!("{own_namespace}, ")));
    let fix = if is_home_labelled {
        "install snug in a namespace of its own, apart from the workloads that it is to size".into()
    } else if scope.as_deref().is_some_and(|name| name == own_namespace || SYSTEM_NAMESPACES.contains(&name)) {
        "snug never touches this namespace, whatever its labels; pick another with -n".into()
    } else {
        format!("kubectl label --overwrite namespace {} {ENABLED_LABEL}=true", scope.as_deref().unwrap_or("NAME"))
    };
    Ok(match (&enabled[..], &ignored[..]) {
        ([], []) => Failed.because("no namespace here has opted in").fix(fix),
        (_, []) => Passed.because(format!("opted in: {}", first_few(&enabled))),
        _ => (if enabled.is_empty() { Failed } else { Warning })
            .because(format!("the label snug.dev/enabled has no effect on {}", first_few(&ignored)))
            .fix(fix),
    })
}

/// Reports the namespace in which snug covers least. Leaving a part out is no fault, so this never fails.
pub async fn coverage(inspector: &Inspector) -> Diagnosis {
    let all = match snapshot::coverage(inspector).await {
        Ok(all) => all,
        Err(error) => return Skipped.because(format!("{error:#}")),
    };
    let share = |one: &Coverage| one.share(Resource::Cpu).min(one.share(Resource::Memory));
    let Some(least) = all.iter().min_by(|a, b| share(a).total_cmp(&share(b))) else {
        return Skipped.because("no labelled namespace has Pods");
    };
    match least.gaps.first() {
        Some(gap) if share(least) < ENOUGH_COVERAGE => Warning
            .because(format!("{}: {}", coverage::summary(least), coverage::what(gap)))
            .fix(format!("{}; snug status lists the rest", gap.fix)),
        _ if all.len() > 1 => Passed.because(format!("{}, and no less elsewhere", coverage::summary(least))),
        _ => Passed.because(coverage::summary(least)),
    }
}

pub fn conflicts(sizings: &[Sizing]) -> Diagnosis {
    match summarize(Problem::Conflict, sizings) {
        Some(problem) => Failed.because(problem).fix(
            "for a VPA, set its updateMode to Off; for an HPA, have GitOps ignore \
                 its utilization target, then run snug apply",
        ),
        None => Passed.because("no VPA or HPA works against snug"),
    }
}

/// Warns of another right-sizer's webhook. Returns `None` if there is none, or if the user may not list webhooks.
pub async fn other_right_sizers(Inspector { client, .. }: &Inspector) -> Option<Diagnosis> {
    let api = Api::<MutatingWebhookConfiguration>::all(client.clone());
    let all = call("list webhooks", api.list_metadata(&ListParams::default())).await.ok()?.items;
    let other = all
        .iter()
        .map(ResourceExt::name_any)
        .find(|name| OTHER_RIGHT_SIZERS.iter().any(|other| name.contains(other)))?;
    Some(
        Warning
            .because(format!("webhook {other} may size Pods too"))
            .fix("keep that webhook out of the namespaces that snug sizes, or uninstall it"),
    )
}

/// Says how many workloads have the problem, and quotes the first. Returns `None` if none has it.
pub fn summarize(problem: Problem, sizings: &[Sizing]) -> Option<String> {
    let mut all = sizings.iter().filter_map(|sizing| {
        let mut found = problems(sizing.status.as_ref()?, jiff::Timestamp::now()).into_iter();
        Some((sizing.id(), found.find(|(other, _)| *other == problem)?.1))
    });
    let (id, message) = all.next()?;
    Some(format!(
        "{} of {} workloads, such as {}/{}: {message}",
        1 + all.count(),
        sizings.len(),
        id.namespace,
        id.workload
    ))
}
