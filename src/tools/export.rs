//! The sizes that a workload's template would need, to do without the webhook.

use jiff::Timestamp;

use crate::api::target::Target;
use crate::index::{Index, IndexedWorkload, choice, permission};
use crate::model::pod::{Container, Pod};
use crate::model::reason::Reason;
use crate::model::resources::Resource;
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef};
use crate::recommend::learning;
use crate::reconcile::autoscalers::moves_needed;
use crate::reconcile::target;
use crate::settings::{Resolved, Settings};
use crate::sizing::{lasting_size, quota};

pub const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

#[derive(Clone, Copy, PartialEq)]
pub enum ExportStage {
    /// The target in force.
    Approved,
    /// The target that `snug apply` would lead to, once every step is taken and the guard is satisfied.
    Recommended,
}

pub struct Export {
    pub id: WorkloadId,
    /// The object that holds the workload's template. There is none for a group or a node class, or if a controller
    /// writes the template, or if snug does not know the object's shape.
    pub holder: Option<WorkloadRef>,
    pub baseline: Pod,
    pub pod: Pod,
    /// When the Recommendation was made, or the target approved.
    pub at: Option<Timestamp>,
    pub caveats: Vec<String>,
    /// How many Pods it has, unless they run to completion.
    pub replicas: Option<u32>,
    /// Whether its CPU is sized for the hour at hand, and so is no size to keep.
    pub follows_load: bool,
    /// Whether its size rests on less usage than the learning period.
    pub is_preliminary: bool,
    target: Target,
}

impl Export {
    /// Returns `None` for a workload that has not reached the stage.
    pub fn new(index: &Index, id: &WorkloadId, stage: ExportStage, now: Timestamp) -> Result<Option<Self>, String> {
        let Some(workload) = index.workload(id) else { return Ok(None) };
        let resolved = workload.resolve(now);
        let recommendation = choice::winner(&workload.recommendations(), workload.last_target());
        let (mut target, at) = match (stage, workload.last_target(), recommendation) {
            (ExportStage::Approved, Some(target), _) => (target.clone(), target.step.as_ref().map(|step| step.at.0)),
            (ExportStage::Recommended, _, Some(recommendation)) => {
                (recommended(&workload, &resolved, now).map_err(|why| why.to_string())?, recommendation.made)
            }
            _ => return Ok(None),
        };
        let follows_load = target.computed && workload.raises_at_once(&resolved);
        let settings = resolved.settings;
        let is_preliminary = stage == ExportStage::Recommended && learning::is_preliminary(&workload, &settings);
        let mut caveats = caveats(&workload, &settings, &target, stage);
        // The stored sizes are preferred, because the applier has seen what this user may not, such as the nodes.
        let is_in_force = stage == ExportStage::Approved && permission::suspension(&workload, &settings).is_none();
        let in_force = if is_in_force && target.jvm.heaps.is_empty() && !target.scales_ceilings {
            workload.status()
        } else {
            None
        };
        // Only the webhook sets a heap or a ceiling. Without the webhook, memory must stay above those in the template.
        target.jvm.heaps.clear();
        (target.scales_ceilings, target.lowers_pod_level) = (false, false);
        let baseline = workload.baseline();
        let constraints = workload.constraints().map_err(|unreadable| unreadable.to_string())?;
        let sized = lasting_size(&baseline, &target, &constraints);
        let pod = in_force.map_or_else(|| sized.clone(), |status| sized.with_sizes(&status.next_pod));
        let moves = moves_needed(&workload, &settings, &pod.sizes());
        caveats.extend(
            moves.iter().map(|change| {
                format!("commit this autoscaler change too, or the workload scales differently: {change}")
            }),
        );
        let is_authored = workload.object.owner.is_none() && !workload.kind().is_custom() && !id.workload.is_derived();
        let holder = is_authored.then(|| workload.object.template_from.clone().unwrap_or(id.workload.clone()));
        let replicas = (!workload.kind().is_batch()).then(|| workload.replicas());
        Ok(Some(Self {
            id: id.clone(),
            holder,
            baseline,
            pod,
            at,
            caveats,
            replicas,
            follows_load,
            is_preliminary,
            target,
        }))
    }

    pub fn covers(&self, container: &str, resource: Resource) -> bool {
        self.target.covers(container, resource)
    }

    /// Lists the containers that the target covers, even those whose template already has the size.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        let reached = self.pod.containers.iter().filter(|container| self.target.reaches(container.role));
        reached.filter(|container| Resource::ALL.iter().any(|&r| self.covers(&container.name, r)))
    }
}

/// Returns the keys that lead from a workload's manifest to its Pods' spec.
pub fn path_to_pod(kind: &WorkloadKind) -> &'static [&'static str] {
    match kind {
        WorkloadKind::CronJob => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => &["spec", "template", "spec"],
    }
}

fn recommended(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) -> Result<Target, Reason> {
    if let Some(obstacle) = permission::exclusion(workload).or_else(|| resolved.errors.first().cloned()) {
        return Err(obstacle);
    }
    let bump_ups =
        workload.status().and_then(|status| status.reliability.as_ref()).map_or(&[][..], |all| &all.bump_ups);
    let target = target::eventual(workload, resolved, bump_ups, now)?;
    let budget = workload.last_approved().and_then(|last| last.budget.as_ref());
    Ok(Target { budget: quota::allot(workload, &workload.representative_pod(), &target, budget), ..target })
}

fn caveats(workload: &IndexedWorkload<'_>, settings: &Settings, target: &Target, stage: ExportStage) -> Vec<String> {
    let is_soaking = stage == ExportStage::Approved && workload.guard().is_some_and(|guard| guard.soak.is_some());
    let is_suspended = stage == ExportStage::Approved && permission::suspension(workload, settings).is_some();
    let has_harmed =
        stage == ExportStage::Recommended && workload.guard().is_some_and(|guard| !guard.back_offs.is_empty());
    let all = [
        (!target.jvm.heaps.is_empty(), "its heap is left out, so memory is kept above the heap in its template"),
        (
            target.scales_ceilings,
            "its Go and Node.js ceilings are left out, so memory is kept above those in its template",
        ),
        (target.lowers_pod_level, "its pod-level requests are left out; lower them by hand"),
        (
            workload.classes().next().is_some(),
            "a template has one size, so this is the size for all of its node classes",
        ),
        (
            !target.floors.is_empty(),
            "the size includes a temporary raise after memory or CPU pressure, which in a template never ends",
        ),
        (is_soaking, "a decrease that is still being tried on one Pod is left out"),
        (
            is_suspended,
            "this is the last approved size, which its Pods do not get now; see snug explain before you commit it",
        ),
        (has_harmed, "snug has reverted an earlier decrease that did harm; see snug explain before you commit another"),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, caveat)| caveat.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Cluster, NOW, annotated, deployment_id, launched, pod, recommendation, workload, yaml};
    use crate::tools::preview::record_request;
    use crate::tools::requests::UserRequest;

    #[test]
    fn a_recommendation_is_exported_within_its_settings_and_past_its_gates_and_steps() {
        let cases = [
            ("auto-deploy: 'false'", ExportStage::Approved, None),
            ("auto-deploy: 'false'", ExportStage::Recommended, Some("app 100m/- 2Gi/4Gi")),
            ("apply.max-percent-decrease: '20'", ExportStage::Approved, Some("app 800m/- 2Gi/4Gi")),
            ("apply.max-percent-decrease: '20'", ExportStage::Recommended, Some("app 100m/- 2Gi/4Gi")),
            ("apply.max-percent-decrease: '0'", ExportStage::Recommended, Some("app 1/- 2Gi/4Gi")),
            (
                "disable-proactive-update: 'true', update-resources: cpu",
                ExportStage::Recommended,
                Some("app 100m/- 1Gi/1536Mi"),
            ),
        ];
        for (settings, stage, expected) in cases {
            let web = annotated(workload("Deployment", "web", "app 1/- 1Gi/1536Mi; proxy 1/- -/-"), settings);
            let mut cluster = Cluster::with([web, recommendation("Deployment", "web", "app 100m/- 2Gi/-")]);
            cluster.reconcile("web");
            let export = Export::new(&cluster.index, &deployment_id("web"), stage, NOW).unwrap();
            let sizes = export.map(|export| export.containers().map(|c| (c.name.clone(), c.resources)).collect());
            assert_eq!(sizes, expected.map(|sizes| pod(sizes).sizes()), "{settings}");
        }
    }

    #[test]
    fn what_must_be_known_before_committing_a_size_is_said() {
        let web = |settings| annotated(workload("Deployment", "web", "app 200m/- 1Gi/-"), settings);
        let recommendation = recommendation("Deployment", "web", "app 125m/- -/-");
        let caveats = |cluster: &mut Cluster, stage| {
            Export::new(&cluster.index, &deployment_id("web"), stage, NOW).unwrap().unwrap().caveats.concat()
        };
        let hpa = yaml(
            "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: shop}, \
             spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9, metrics: \
             [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}",
        );
        let settings = "auto-deploy: 'false', hpa.preserve-horizontal-scale-point: 'true'";
        let mut scaled = Cluster::with([web(settings), recommendation.clone(), hpa]);
        scaled.reconcile("web");
        assert!(caveats(&mut scaled, ExportStage::Recommended).ends_with("50% to 80%"));

        let mut paused = Cluster::with([web(""), recommendation]);
        paused.reconcile("web");
        assert_eq!(caveats(&mut paused, ExportStage::Approved), "");
        record_request(&mut paused.index, &deployment_id("web"), &UserRequest::Pause);
        assert!(caveats(&mut paused, ExportStage::Approved).contains("its Pods do not get"));
    }

    #[test]
    fn memory_stays_above_the_heap_that_the_template_has() {
        let web = launched(workload("Deployment", "web", "app 1/- 2Gi/3Gi"), "command: [java, -Xmx1000m]");
        let mut recommendation = recommendation("Deployment", "web", "app -/- 512Mi/-");
        recommendation["spec"]["containers"][0]["heap"] = serde_json::json!({"xms": "128Mi", "xmx": "256Mi"});
        let mut cluster = Cluster::with([web, recommendation]);
        cluster.reconcile("web");
        let export = Export::new(&cluster.index, &deployment_id("web"), ExportStage::Approved, NOW).unwrap().unwrap();
        assert_eq!((export.pod.sizes(), export.caveats.len()), (pod("app 1/- 1228Mi/3Gi").sizes(), 1));
    }
}
