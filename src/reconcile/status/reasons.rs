//! Gives each state of the Pods stage its reason code and its words. No decision reads what is made here.

use crate::model::reason::{Code, Reason};
use crate::reconcile::inputs::PrecheckFailure;
use crate::reconcile::pods::{Action, Blocker, Hold, PlannedDisruption, PodPlan, PodState, Shortfall};

const AT_NEXT_REPLACEMENT: &str = "it gets the target size when it is next replaced";

pub fn for_pod(state: &PodState) -> Reason {
    match state {
        PodState::AtTarget => Code::AtTarget.because("its status shows the target"),
        PodState::WithinThreshold => Code::WithinThreshold
            .because("the Pod is within apply.drift-threshold of the target size, so it is left alone"),
        PodState::RunKeepsItsSize => Code::JobNotDisrupted
            .because("a running batch Pod is never made smaller; the next run gets the target size"),
        PodState::Boosted => {
            Code::Boosted.because("the Pod is at the target size, apart from the extra that it has while it starts")
        }
        PodState::Soaking(progress) => Code::Soaking.because(progress),
        PodState::Resizing(what) => Code::Resizing.because(what),
        PodState::RateLimited => {
            Code::RateLimited.because("the resize waits for snug's cluster-wide rate limit on resizes")
        }
        PodState::AwaitingHpaTarget(hpa) => Code::HPATargetPending
            .because(format!("KEDA has not passed the new utilization target on to {hpa}; check that KEDA is running")),
        PodState::AwaitingBoostEnd => {
            Code::AwaitingBoostEnd.because("the Pod still has the extra resources of its startup boost")
        }
        PodState::ContainerDown(name) => Code::ContainerNotRunning.because(format!("container {name} is not running")),
        PodState::Unscheduled => {
            Code::ContainerNotRunning.because("the Pod's spec has the target size, but it has no node yet")
        }
        PodState::Outgoing => Code::OutgoingRevision
            .because("the Pod is of an earlier revision than the template, so snug does not resize it"),
        PodState::NeedsReplacement(changes) => Code::Replacing.because(changes),
        PodState::Down(cause) => Code::CrashLooping.because(cause),
        PodState::Blocked { blocker, cause } => {
            let Reason { code, message } = for_blocker(blocker);
            let cause = match &**cause {
                PodState::NeedsReplacement(words) | PodState::Down(words) => words.clone(),
                other => for_pod(other).to_string(),
            };
            code.because(format!("{message} ({cause})"))
        }
        PodState::BeingDisrupted(cause) => Code::Replacing.because(for_pod(cause).message),
        PodState::Obstructed(obstacle) => obstacle.reason(),
        PodState::Contested(why) => Code::Overwritten.because(why),
        PodState::ResizedByHand(manager) => {
            Code::ResizedByHand.because(format!("{manager:.100} has resized it, and snug leaves that as it is"))
        }
        PodState::Held(hold) => for_hold(hold),
        PodState::Deferred => Code::Deferred.because("the workload's apply.method leaves running Pods alone"),
        PodState::BehindTemplate => {
            Code::Deferred.because("the template has the target size, but this Pod has not been replaced yet")
        }
        PodState::ShortOfQuota(why) | PodState::MissingContainers(why) | PodState::Unsizable(why) => why.clone(),
        PodState::Unreadable(problem) => Code::Unreadable.because(problem),
    }
}

/// Says what happens next to a Pod that is off target, and when.
pub fn next_for_pod(pod: &PodPlan<'_>) -> String {
    match (&pod.state, pod.deadline) {
        (PodState::Resizing(_), Some(deadline)) => format!("snug is waiting until {deadline:.0} for the resize"),
        (PodState::Obstructed(_) | PodState::Contested(_), Some(retry_at)) => {
            format!("the resize is tried again at {retry_at:.0}")
        }
        (state, _) => next_in_state(state).into(),
    }
}

fn next_in_state(state: &PodState) -> &'static str {
    match state {
        PodState::Resizing(_) => "it is done when its status shows the new size",
        PodState::RateLimited => "it is resized as soon as the rate limit allows",
        PodState::AwaitingHpaTarget(_) => "it is resized as soon as the HPA has its new utilization target",
        PodState::AwaitingBoostEnd => "it gets the target size when its startup boost ends",
        PodState::ContainerDown(_) | PodState::Unscheduled => "it is looked at again once it runs",
        PodState::Down(_) => "it is being evicted",
        PodState::BeingDisrupted(_) => "it is being replaced or restarted now",
        PodState::Blocked { blocker, .. } => next_when_blocked(blocker),
        PodState::Contested(_) => "snug tries no more until you run snug apply or the target size changes",
        PodState::ResizedByHand(_) => "it gets the target size when you run snug apply, or when it is next replaced",
        PodState::Held(Hold::Manual(_)) => {
            "the change goes ahead once the settings allow it, or when you run snug apply"
        }
        PodState::Held(Hold::InvalidSettings(_)) | PodState::MissingContainers(_) | PodState::Unreadable(_) => {
            "it keeps its size until that is corrected"
        }
        _ if state.waits_for_less_memory_in_use() => "its limit is lowered once it uses less; snug keeps checking",
        _ if state.waits_for_quota() => "it grows once the quota has room",
        _ => AT_NEXT_REPLACEMENT,
    }
}

fn next_when_blocked(blocker: &Blocker) -> &'static str {
    match blocker {
        Blocker::BatchPod => "the next run gets the target size",
        Blocker::EarlierDisruption
        | Blocker::ResizesFirst
        | Blocker::TargetIsNew
        | Blocker::RestartInNamespace
        | Blocker::PatchUnderWay
        | Blocker::Precheck(PrecheckFailure::PodGone) => "it is replaced in its turn",
        Blocker::BreakerOpen(_) | Blocker::Refused { retry_at: None, .. } => {
            "snug tries no more until you run snug apply or the target size changes"
        }
        Blocker::Overwritten(_) => "it keeps its size until the template is patched again",
        Blocker::WouldCauseDowntime(_) | Blocker::Protected { .. } | Blocker::WouldNotDiffer(_) => AT_NEXT_REPLACEMENT,
        _ => "the change goes ahead as soon as nothing blocks it",
    }
}

fn for_blocker(blocker: &Blocker) -> Reason {
    match blocker {
        Blocker::EarlierDisruption => {
            Code::Replacing.because("Pods are replaced in turn, and an earlier replacement is not over")
        }
        Blocker::ResizesFirst => Code::Replacing.because("other Pods are resized in place before any is replaced"),
        Blocker::TargetIsNew => {
            Code::Replacing.because("the target size is new, so snug waits a moment for its webhook to learn it")
        }
        Blocker::RestartInNamespace => {
            Code::Replacing.because("a restart takes turns with other disruptions in the namespace")
        }
        Blocker::PatchUnderWay => Code::Replacing.because("the template is being patched"),
        Blocker::RolloutUnderWay => Code::WaitingForReady.because("a rollout is under way"),
        Blocker::ReplicasUnavailable => Code::WaitingForReady.because("not every replica is available"),
        Blocker::Precheck(failure) => for_precheck(failure),
        Blocker::ReplacedBefore(until) => Code::Replacing.because(format!(
            "Pods were already replaced for this target size, so the next replacement waits until {until}"
        )),
        Blocker::Refused { message, retry_at: Some(retry_at) } => {
            Code::DisruptionRefused.because(format!("{message}; the next try is at {retry_at}"))
        }
        Blocker::Refused { message, retry_at: None } => {
            Code::DisruptionRefused.because(format!("{message}; snug has given up"))
        }
        Blocker::BreakerOpen(why) => Code::BreakerOpen.because(why),
        Blocker::RolloutPaused(kind) => Code::RolloutBlocked.because(format!("the {kind} is paused")),
        Blocker::CannotRoll(why) => Code::RolloutBlocked.because(*why),
        Blocker::BatchPod => Code::JobNotDisrupted.because("stopping a Job's Pod would lose its work"),
        Blocker::Protected { pod, annotation } => {
            Code::DoNotDisrupt.because(format!("Pod {pod} has the annotation {annotation}"))
        }
        Blocker::WouldCauseDowntime(why) => {
            Code::WouldCauseDowntime.because(format!("{why}; set snug.dev/apply.allow-downtime=true to go ahead"))
        }
        Blocker::WouldNotFit(why) => Code::ReplacementWouldNotFit.because(why),
        Blocker::WouldNotDiffer(why) => Code::ReplacementWouldNotDiffer.because(*why),
        Blocker::MemoryInUse(obstacle) => obstacle.reason(),
        Blocker::Overwritten(what) => Code::Overwritten.because(what),
        Blocker::Held(hold) => for_hold(hold),
        Blocker::Unreadable(problem) => Code::Unreadable.because(problem),
    }
}

fn for_precheck(failure: &PrecheckFailure) -> Reason {
    match failure {
        PrecheckFailure::RateLimited(rate) => Code::RateLimited.because(format!(
            "snug's cluster-wide rate limit allows {} disruptions in {} s",
            rate.quota, rate.window_seconds
        )),
        PrecheckFailure::WebhookUnreachable(problem) => Code::WebhookUnreachable
            .because(format!("snug's webhook might not size a replacement Pod, so none is replaced: {problem}")),
        PrecheckFailure::DisruptionBudget => {
            Code::DisruptionBudget.because("its PodDisruptionBudget allows no disruption now")
        }
        PrecheckFailure::PodGone => Code::Replacing.because("the Pod has just gone"),
        PrecheckFailure::EvictionRefused(problem) => Code::DisruptionRefused.because(problem),
    }
}

fn for_hold(hold: &Hold) -> Reason {
    let (Hold::Suspended(why) | Hold::InvalidSettings(why) | Hold::Manual(why) | Hold::ReliefOnly(why)) = hold;
    why.clone()
}

pub fn for_shortfall(shortfall: &Shortfall) -> Reason {
    match shortfall {
        Shortfall::Soaking(progress) => Code::Soaking.because(progress),
        Shortfall::Recovering(deadline) => Code::Replacing
            .because(format!("after a disruption, snug is waiting until {deadline} for every replica to be ready")),
        Shortfall::TemplateNotPatched(blocker) => for_blocker(blocker),
    }
}

/// Words the Event for a disruption.
pub fn for_disruption(PlannedDisruption { action, pod, cause }: &PlannedDisruption) -> Reason {
    let code = match action {
        Action::Evict(_) | Action::Expire(_) => Code::Evicted,
        Action::Roll { .. } => Code::RolledOut,
        Action::Patch(_) => Code::TemplatePatched,
    };
    let cause = for_pod(cause);
    code.because(match pod {
        Some(name) => format!("Pod {name}: {cause}"),
        None => cause.message,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fixtures::NOW;
    use crate::model::workload::WorkloadKind;
    use crate::reconcile::pods::PodProgress;
    use crate::reconcile::status::read_back;
    use crate::settings::cluster::Rate;
    use crate::sizing::obstacle::ObstacleKind;

    use std::mem::discriminant;

    use strum::{EnumCount, VariantArray};

    #[test]
    fn every_state_is_read_back_from_its_stored_reason_as_what_it_was() {
        let rate = Rate { quota: 1, window_seconds: 1, burst: 1 };
        let prechecks = [
            PrecheckFailure::RateLimited(rate),
            PrecheckFailure::WebhookUnreachable(String::new()),
            PrecheckFailure::DisruptionBudget,
            PrecheckFailure::PodGone,
            PrecheckFailure::EvictionRefused(String::new()),
        ];
        let hold = Hold::Manual(Code::AutoDeployOff.because(""));
        let blockers = [
            Blocker::RolloutPaused(WorkloadKind::Deployment),
            Blocker::Protected { pod: String::new(), annotation: "" },
            Blocker::MemoryInUse(ObstacleKind::MemoryInUse.because("")),
            Blocker::Held(hold.clone()),
            Blocker::Unreadable(String::new()),
            Blocker::EarlierDisruption,
            Blocker::ResizesFirst,
            Blocker::TargetIsNew,
            Blocker::RestartInNamespace,
            Blocker::PatchUnderWay,
            Blocker::RolloutUnderWay,
            Blocker::ReplicasUnavailable,
            Blocker::Refused { message: String::new(), retry_at: Some(NOW) },
            Blocker::ReplacedBefore(NOW),
            Blocker::BreakerOpen(String::new()),
            Blocker::CannotRoll(""),
            Blocker::BatchPod,
            Blocker::WouldCauseDowntime(String::new()),
            Blocker::WouldNotFit(String::new()),
            Blocker::WouldNotDiffer(""),
            Blocker::Overwritten(String::new()),
        ];
        let cause = Box::new(PodState::NeedsReplacement(String::new()));
        let blockers: Vec<Blocker> = blockers.into_iter().chain(prechecks.map(Blocker::Precheck)).collect();
        assert_eq!(
            blockers.iter().map(discriminant).collect::<HashSet<_>>().len(),
            Blocker::COUNT,
            "add the new blocker"
        );
        let blocked = blockers.into_iter().map(|blocker| PodState::Blocked { blocker, cause: cause.clone() });
        let obstructed = ObstacleKind::VARIANTS.iter().map(|kind| PodState::Obstructed(kind.because("")));
        let others = [
            PodState::AtTarget,
            PodState::WithinThreshold,
            PodState::RunKeepsItsSize,
            PodState::Boosted,
            PodState::Soaking(String::new()),
            PodState::NeedsReplacement(String::new()),
            PodState::Held(hold),
            PodState::Contested(String::new()),
            PodState::ResizedByHand(String::new()),
            PodState::ShortOfQuota(Code::QuotaHeadroom.because("")),
            PodState::MissingContainers(Code::ContainerNotFound.because("")),
            PodState::Unsizable(Code::LimitRange.because("")),
            PodState::Resizing(String::new()),
            PodState::RateLimited,
            PodState::AwaitingHpaTarget(String::new()),
            PodState::AwaitingBoostEnd,
            PodState::ContainerDown(String::new()),
            PodState::Unscheduled,
            PodState::Outgoing,
            PodState::Down(String::new()),
            PodState::BeingDisrupted(cause.clone()),
            PodState::Deferred,
            PodState::BehindTemplate,
            PodState::Unreadable(String::new()),
        ];
        let states: Vec<PodState> = blocked.chain(obstructed).chain(others).collect();
        assert_eq!(states.iter().map(discriminant).collect::<HashSet<_>>().len(), PodState::COUNT, "add the new state");
        for state in states.iter().filter(|state| !state.has_arrived()) {
            let code = for_pod(state).code;
            assert_eq!(read_back::is_progress(code), state.progress() == PodProgress::OnItsWay, "{state:?}");
            assert_eq!(read_back::OBSTACLES.contains(&code), state.warns(), "{state:?}");
        }
    }
}
