//! A Sizing's status, put together from every decision about its workload.

pub mod report;

use jiff::Timestamp;

use self::report::Conditions;
use super::autoscalers::Moves;
use super::boost;
use super::next_pod::{DesiredState, Startup};
use super::pods::Plan;
use crate::api::guard::Guard;
use crate::api::policy::Fallback;
use crate::api::reliability::Reliability;
use crate::api::sizing::{
    ApplyAnswer, BOOST_READY, BREAKER_OPEN, BoostStatus, HEAP_BASELINE_READY, KNATIVE_VALID, PodNote, PolicyInEffect,
    READY, RECOMMENDATION_READY, RECOMMENDER_READY, RUNTIME_DETECTED, RuntimeProfile, SCALE_POINT_PRESERVED,
    SETTINGS_VALID, SizingStatus, TARGET_APPROVED,
};
use crate::index::{IndexedWorkload, choice, originals, permission, runtime};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::resources::describe_changes;
use crate::model::workload::WorkloadKind;
use crate::settings::{FALLBACK_REASONS, Resolved};

pub struct Decisions<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub resolved: &'a Resolved<'a>,
    pub forecast: &'a DesiredState,
    /// Unset when running Pods are brought to nothing. An error is a doubt about the constraints.
    pub plan: Option<Result<&'a Plan<'a>, &'a Reason>>,
    pub moves: &'a Moves,
    pub to_baseline: bool,
    pub now: Timestamp,
}

impl Decisions<'_> {
    pub fn status(&self, previous: &SizingStatus) -> SizingStatus {
        let Self { workload, resolved, forecast, now, .. } = *self;
        let plan = self.plan.and_then(Result::ok);
        let is_overwritten =
            plan.and_then(|plan| plan.shortfall.as_ref()).is_some_and(|why| why.code == Code::Overwritten);
        let next_pod = if is_overwritten { &workload.defaulted(&workload.object.template) } else { &forecast.pod };
        let delivery = match plan {
            Some(plan) if plan.delivery.removal.is_some() && plan.is_done() => None,
            Some(plan) => Some(Box::new(plan.delivery.clone())),
            None => previous.delivery.clone().filter(|_| self.plan.is_some() || forecast.guarded.target.is_some()),
        };

        let generation = workload.sizing().map_or(1, |stored| stored.generation);
        let conditions = Conditions { previous: &previous.conditions, generation, now };
        let recommendation = choice::usable(&workload.recommendations(), workload.last_target());
        let recommended = recommendation.as_ref().map(|&(_, sizes)| sizes.clone()).unwrap_or_default();
        let recommendation = recommendation.map(|(recommendation, _)| {
            Code::Selected.because(format!("Recommendation {}", recommendation.origin.name))
        });
        let breaker = delivery.as_ref().and_then(|delivery| delivery.breaker.as_ref()).map(|why| {
            let message = format!("{why}, so snug replaces no more until snug apply or a new target");
            (BREAKER_OPEN, Ok(Code::BreakerOpen.because(message)))
        });
        let boost = forecast.boost.as_ref().map(|boost| {
            let changes = |startup: &Startup| describe_changes(&forecast.pod.sizes(), &startup.pod.sizes());
            (BOOST_READY, boost.as_ref().map(|startup| Code::Boosted.because(changes(startup))).map_err(Reason::clone))
        });
        let recommender = previous.recommender.clone().filter(|_| workload.is_in_enabled_namespace());
        let recommending = recommender.as_ref().and_then(|recommender| {
            let reason = recommender.note.reason.parse::<Code>().ok()?.because(&recommender.note.message);
            let is_ready = matches!(reason.code, Code::Computed | Code::Preliminary | Code::ReportOnly);
            Some((RECOMMENDER_READY, if is_ready { Ok(reason) } else { Err(reason) }))
        });
        let outcomes = [
            (SETTINGS_VALID, self.validity()),
            (RECOMMENDATION_READY, recommendation),
            (TARGET_APPROVED, forecast.standing.clone()),
            (READY, self.readiness()),
        ];

        let baseline = workload.baseline();
        let (profile, (heap_baselines, heaps_known)) =
            (runtime::profile(workload, &baseline), runtime::heap_baselines(workload, &baseline));
        let neighbours = [
            (SCALE_POINT_PRESERVED, self.moves.outcome.clone()),
            (KNATIVE_VALID, (*workload.kind() == WorkloadKind::Service).then(|| self.knative_validity())),
            (RUNTIME_DETECTED, self.detection(&baseline, profile.as_ref())),
            (HEAP_BASELINE_READY, heaps_known),
        ];

        let (Ok(outcome) | Err(outcome)) = &forecast.approval.outcome;
        let answer =
            workload.open_request().map(|request| ApplyAnswer { request: request.clone(), note: outcome.into() });
        let guards = forecast.guarded.news.iter().filter(|news| !Code::CanaryStarted.is(&news.reason));
        let changes = self
            .change(previous)
            .map(|change| change.message)
            .into_iter()
            .chain(guards.map(|news| news.message.clone()));
        SizingStatus {
            settings: resolved.layers.in_effect(&resolved.settings),
            policy: self.policy(previous),
            answer: answer.or(previous.answer.clone()),
            baseline: baseline.sizes(),
            replicas: (!workload.kind().is_batch()).then(|| workload.replicas()),
            recommended,
            runtime_profile: profile.map(Box::new),
            jvm_heap_baselines: heap_baselines,
            target: forecast.guarded.target.clone().map(Box::new),
            guard: Some(&forecast.guarded.record)
                .filter(|&record| *record != Guard::default())
                .map(|record| record.clone().into()),
            next_pod: next_pod.sizes(),
            next_heaps: next_pod.heaps(),
            pod_requests: next_pod.total().requests,
            reasons: forecast.reasons.clone(),
            // With nothing to count against, a tally would only cost a write for each Pod that comes or goes.
            pods: plan.filter(|_| self.is_counting() && delivery.is_some()).map(report::tally),
            delivery,
            boost: Some(self.boosts()).filter(|boosts| *boosts != BoostStatus::default()).map(Box::new),
            reliability: Some(&forecast.incidents.record)
                .filter(|&record| *record != Reliability::default())
                .map(|record| record.clone().into()),
            recommender,
            scaler_moves: self.moves.counts.clone(),
            conditions: outcomes
                .into_iter()
                .chain(recommending)
                .chain(breaker)
                .chain(boost)
                .chain(neighbours.into_iter().filter_map(|(kind, outcome)| Some((kind, outcome?))))
                .map(|(kind, outcome)| conditions.of(kind, &outcome))
                .collect(),
            changes: report::changes(previous, changes, now),
        }
    }

    /// What has happened to the target, if anything.
    pub fn change(&self, previous: &SizingStatus) -> Option<Reason> {
        let withheld = previous.guard.as_ref().and_then(|guard| guard.approved.as_ref());
        match (withheld.or(previous.target.as_deref()), &self.forecast.approval.target) {
            (last, Some(target)) => report::approval(last, target),
            (Some(_), None) if self.resolved.settings.restore.is_some() => {
                Some(Code::Restoring.because("the target is dropped, and Pods go back to their baseline"))
            }
            (Some(last), None) if !last.has_recommendation() && last.floors.is_empty() => None,
            (Some(_), None) => {
                let name = previous.policy.as_ref().map_or("", |policy| &policy.name);
                Some(
                    Code::PolicyRemoved.because(format!(
                        "AutoscalingPolicy {name} has stopped selecting it, so the target is dropped"
                    )),
                )
            }
            (None, None) => None,
        }
    }

    fn boosts(&self) -> BoostStatus {
        let startup = self.forecast.boost.as_ref().and_then(|boost| boost.as_ref().ok());
        let pods =
            self.workload.pods().into_iter().filter(|_| self.workload.is_in_enabled_namespace()).filter_map(|own| {
                let (pod, boost) = (own.pod, originals::boost_on(own.pod)?);
                let cause = if boost.again.is_some() { "after a restart" } else { "at its start" };
                let state =
                    Code::Boosted.because(format!("{cause}, {}", describe_changes(&boost.steady, &boost.boosted)));
                let next = match (boost::due_at(pod, &boost), pod.ready) {
                    (due, true) => format!("it ends at {due:.0} if the Pod stays ready"),
                    (due, false) => {
                        format!("it ends once the Pod has been ready for {:#}, or else at {due:.0}", boost.min_ready)
                    }
                };
                Some(PodNote { name: pod.name.clone(), note: (&state).into(), next })
            });
        BoostStatus {
            next_pod: startup.map(|startup| startup.pod.sizes()).unwrap_or_default(),
            budget: startup.and_then(|startup| startup.budget.clone()),
            pods: pods.take(report::MAX_LISTED_PODS).collect(),
        }
    }

    fn is_counting(&self) -> bool {
        self.to_baseline || self.forecast.standing.is_ok()
    }

    /// A removal is remembered until snug is free to act on it.
    fn policy(&self, previous: &SizingStatus) -> Option<PolicyInEffect> {
        let is_frozen = permission::freeze(self.workload, self.resolved).is_some();
        match (self.resolved.policy, &previous.policy) {
            (Some(policy), Some(last)) if !policy.problems.is_empty() && policy.name == last.name => Some(last.clone()),
            (Some(policy), _) => {
                let held = FALLBACK_REASONS
                    .into_iter()
                    .filter(|&code| self.resolved.settings.fallback(code) == Fallback::Hold);
                let holds = held.map(|code| code.to_string()).collect();
                Some(PolicyInEffect { name: policy.name.clone(), on_policy_removal: policy.on_removal, holds })
            }
            (None, last) => last.clone().filter(|_| is_frozen),
        }
    }

    fn validity(&self) -> Result<Reason, Reason> {
        let problems: Vec<&str> = self.resolved.errors.iter().take(10).map(|error| error.message.as_str()).collect();
        match problems.is_empty() {
            true => Ok(Code::Valid.because("every setting has a usable value")),
            false => Err(Code::InvalidSetting.because(problems.join(". "))),
        }
    }

    fn detection(&self, baseline: &Pod, profile: Option<&RuntimeProfile>) -> Option<Result<Reason, Reason>> {
        let problems = runtime::label_problems(self.workload, baseline);
        if !problems.is_empty() {
            return Some(Err(Code::InvalidSetting.because(problems.join(". "))));
        }
        let each =
            profile?.container_runtime_languages.iter().map(|(name, language)| format!("{name} runs {language}"));
        Some(Ok(Code::Detected.because(each.collect::<Vec<_>>().join(", "))))
    }

    fn knative_validity(&self) -> Result<Reason, Reason> {
        let problems = self.workload.knative_problems();
        match problems.is_empty() {
            true => Ok(Code::Valid.because("Knative accepts every autoscaling annotation")),
            false => Err(Code::InvalidKnativeAnnotation.because(problems.join(". "))),
        }
    }

    fn readiness(&self) -> Result<Reason, Reason> {
        if !self.is_counting() {
            return self.forecast.standing.clone();
        }
        self.validity()?;
        let ready = match self.plan {
            Some(plan) => report::readiness(plan.map_err(Reason::clone)?)?,
            None => return self.forecast.standing.clone(),
        };
        match self.to_baseline {
            true if self.resolved.settings.restore.is_none() => self.forecast.standing.clone(),
            true => Err(Code::Restored.because("every Pod is at its baseline, and the workload is paused")),
            false => Ok(ready),
        }
    }
}
