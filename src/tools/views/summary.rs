//! The answer first: what a workload asks for and uses, what snug did or will do, and what its owner can do.

use jiff::Timestamp;

use super::text::{self, capitalized, counted};
use crate::api::sizing::{PodTally, READY, RECOMMENDATION_READY, RECOMMENDER_READY, SizingStatus, TARGET_APPROVED};
use crate::model::history::History;
use crate::model::reason::{self, Code};
use crate::model::resources::{Amounts, Resource};
use crate::model::workload::WorkloadId;
use crate::reconcile::fleet_summary::{Phase, Problem, problems};
use crate::tools::sizing_state::{ApprovalState, NoteKind, SizingState};

/// Where the summary is read, which decides whether it names a command or a button.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader<'a> {
    Terminal,
    /// The reader has named one Pod, whose size may differ from its siblings'.
    TerminalOnPod {
        name: &'a str,
        requests: Amounts,
    },
    Console,
}

pub struct Subject<'a> {
    pub id: &'a WorkloadId,
    pub status: &'a SizingStatus,
    pub history: &'a History,
    pub now: Timestamp,
}

impl Subject<'_> {
    /// Returns two or three sentences.
    pub fn summary(&self, reader: Reader<'_>) -> Vec<String> {
        let problems = problems(self.status, self.now);
        let phase = Phase::from_status(self.status, false);
        let state = match problems.first() {
            Some((problem, message)) => format!("{}: {message}", trouble(*problem)),
            None => self.state(phase),
        };
        let sentences = [
            Some(self.sizes(reader)),
            Some(state),
            self.next_step(phase, problems.first().map(|(problem, _)| *problem), reader),
        ]
        .into_iter()
        .flatten();
        sentences.map(|sentence| format!("{}.", capitalized(&text::with_utc_times(&sentence)))).collect()
    }

    fn sizes(&self, reader: Reader<'_>) -> String {
        let mut requests = self.status.effective_requests();
        requests.requested = match reader {
            Reader::TerminalOnPod { requests, .. } => requests,
            _ => requests.readable_mean(),
        };
        let asked = in_words(requests.requested).unwrap_or("no CPU or memory".into());
        let used = in_words(self.peak()).map(|peak| format!(", and the busiest has lately used up to {peak}"));
        let source = match &self.status.user_recommendation {
            Some(name) => format!("your Recommendation {name} gives"),
            None => "snug recommends".into(),
        };
        let is_as_recommended = !self.status.recommended.is_empty() && requests.recommended == requests.requested;
        let asked = if is_as_recommended { format!("{asked}, which is what {source}") } else { asked };
        let recommended = match in_words(requests.recommended) {
            Some(_) if self.status.recommended.is_empty() || is_as_recommended => String::new(),
            amounts => amounts.map(|amounts| format!("; {source} {amounts}")).unwrap_or_default(),
        };
        let is_soaking = self.status.guard.as_ref().is_some_and(|guard| guard.soak.is_some());
        let may_differ = |pods: &PodTally| pods.total > 1 && (is_soaking || pods.at_target < pods.total);
        let who = match (reader, self.status.replicas, self.status.unschedulable) {
            (Reader::TerminalOnPod { name, .. }, ..) => format!("Pod {name}"),
            (_, Some(0), _) => "it has no Pods now, and a new one".into(),
            (.., Some(count)) => format!("no node has room for {count} of its Pods, and each"),
            _ if self.status.pods.as_ref().is_some_and(may_differ) => "on average, a Pod".into(),
            _ => "each Pod".to_owned(),
        };
        format!("{who} asks for {asked}{}{recommended}", used.unwrap_or_default())
    }

    /// Adds up each container's highest usage.
    fn peak(&self) -> Amounts {
        Amounts::from_fn(|resource| {
            let names = self.status.baseline.keys().chain(self.status.injected.keys());
            let each = names.filter_map(|name| self.history.get(name)?.last_day(resource).reduce(f64::max));
            Some(resource.rounded(each.reduce(|a, b| a + b)?))
        })
    }

    /// Returns a condition's message without its advice, which the last sentence gives.
    fn cause(&self, kind: &str) -> Option<&str> {
        Some(reason::cause(&self.status.condition(kind)?.message))
    }

    fn state(&self, phase: Phase) -> String {
        let status = self.status;
        let message = |kind| status.condition(kind).map_or("", |condition| &condition.message);
        if let (Phase::Changing, Some(trial)) = (phase, trial(status, self.now)) {
            return trial;
        }
        match phase {
            Phase::Paused if SizingState::from_status(status).is_paused() => match &status.pods {
                Some(pods) if pods.at_target == pods.total => {
                    "snug has put it back to its template's size, and is paused here".into()
                }
                Some(_) => format!(
                    "snug is paused here, and is putting its Pods back to their template's size: {}",
                    message(READY)
                ),
                None => "snug is paused here, so running Pods keep their size and new ones get their template's".into(),
            },
            Phase::Paused => format!("snug does not size it: {}", message(TARGET_APPROVED)),
            Phase::Learning => {
                let why = self.cause(RECOMMENDER_READY).or(self.cause(RECOMMENDATION_READY));
                format!("nothing is changed: {}", why.unwrap_or("snug has not looked at it yet"))
            }
            Phase::Recommended => {
                format!("nothing is applied yet: {}", self.cause(TARGET_APPROVED).unwrap_or_default())
            }
            Phase::Changing => {
                let (at_target, total) = status.pods.as_ref().map_or((0, 0), |pods| (pods.at_target, pods.total));
                let first = status.pods.iter().flat_map(|pods| &pods.off_target).next();
                let why = first.map_or(message(READY).into(), |pod| {
                    format!("for {}, {}", pod.name, if pod.next.is_empty() { &pod.note.message } else { &pod.next })
                });
                let target = in_words(status.pod_requests).unwrap_or("its target".into());
                format!("snug is bringing it to {target}, with {at_target} of {} there: {why}", counted(total, "Pod"))
            }
            Phase::Sized | Phase::Attention => self.settled(),
        }
    }

    /// Says when snug last changed the size, and what keeps it from the Recommendation, if anything does.
    fn settled(&self) -> String {
        let status = self.status;
        let requests = status.effective_requests();
        let done = match status.changes.last() {
            Some(change) if requests.requested != requests.baseline => {
                let baseline = in_words(requests.baseline).unwrap_or("nothing".into());
                format!("its template asks for {baseline}, and snug last changed its size on {}", change.at.0)
            }
            _ => "snug keeps it at its template's size".into(),
        };
        let approval = status.condition(TARGET_APPROVED).filter(|approval| !Code::Approved.is(&approval.reason));
        let notes = status.reasons.iter().filter(|note| NoteKind::from_note(note) != NoteKind::Watching);
        let mut causes = notes.map(|note| &note.message).chain(approval.map(|approval| &approval.message));
        match causes.next() {
            Some(cause) if requests.recommended != requests.requested => format!("{done} ({cause})"),
            _ => done,
        }
    }

    fn next_step(&self, phase: Phase, problem: Option<Problem>, reader: Reader<'_>) -> Option<String> {
        let WorkloadId { namespace, workload } = self.id;
        let ask = |verb: &str| match reader {
            Reader::Terminal | Reader::TerminalOnPod { .. } => format!("run `snug {verb} -n {namespace} {workload}`"),
            Reader::Console => format!("choose {}", capitalized(verb)),
        };
        let hold = self.status.forecast.iter().flat_map(|forecast| &forecast.held).next();
        let state = SizingState::from_status(self.status);
        Some(match (phase, hold) {
            (Phase::Paused, _) if state.is_paused() => format!("to have it sized again, {}", ask("resume")),
            (Phase::Paused | Phase::Learning, _) => return None,
            _ if problem == Some(Problem::Invalid) => return None,
            (Phase::Recommended, _) if state.approval == Some(ApprovalState::Excluded) => return None,
            _ if problem == Some(Problem::Stuck) => self
                .status
                .pods
                .as_ref()?
                .off_target
                .iter()
                .find_map(|pod| (!pod.next.is_empty()).then(|| format!("for Pod {}, {}", pod.name, pod.next)))?,
            (Phase::Recommended, Some(hold)) => {
                format!("to apply all but the {} that is held, {}", in_words(hold.amounts)?, ask("apply"))
            }
            (Phase::Recommended, _) => format!("to apply it now, {}", ask("apply")),
            (Phase::Sized, Some(hold)) => {
                format!("to save another {}, {}", in_words(hold.amounts)?, hold.fix)
            }
            _ if self.status.changes.is_empty() => return None,
            _ => format!("to go back to the template's size, {}", ask("restore")),
        })
    }
}

/// Says what is being tried on a canary, and for how long. Returns `None` if nothing is.
pub fn trial(status: &SizingStatus, now: Timestamp) -> Option<String> {
    let soak = status.guard.as_ref()?.soak.as_ref()?;
    let tried = Amounts::from_fn(|resource| {
        let each = status.next_pod.iter().filter_map(|(name, next)| {
            let decrease = soak.decreases.iter().find(|one| one.container == *name && one.resource == resource);
            decrease.map_or(next.requests[resource], |decrease| decrease.to.requests[resource])
        });
        each.reduce(|a, b| a + b)
    });
    let tried = in_words(tried).unwrap_or("a smaller size".into());
    let Some(canary) = &soak.canary else { return Some(format!("snug waits for a ready Pod on which to try {tried}")) };
    let ends = soak.ends.as_ref().map(|ends| ends.0).filter(|&ends| now < ends);
    let length = ends.map(|ends| match (ends.duration_since(now).as_secs() as usize).div_ceil(60) {
        minutes @ ..=90 => format!(", for {}", counted(minutes, "more minute")),
        _ => format!(", until {ends}"),
    });
    Some(format!("snug is trying {tried} on Pod {}{}", canary.name, length.unwrap_or_default()))
}

/// Formats amounts as `60m of CPU and 128Mi of memory`. Returns `None` if there is neither.
fn in_words(amounts: Amounts) -> Option<String> {
    let each = Resource::ALL.into_iter().zip(["CPU", "memory"]);
    let each = each.filter_map(|(resource, name)| {
        let shown = resource.show(amounts[resource]?);
        let is_in_cores = resource == Resource::Cpu && !shown.ends_with('m');
        Some(if is_in_cores { format!("{shown} {name}") } else { format!("{shown} of {name}") })
    });
    each.reduce(|cpu, memory| format!("{cpu} and {memory}"))
}

fn trouble(problem: Problem) -> &'static str {
    match problem {
        Problem::BreakerOpen => "snug has stopped replacing its Pods",
        Problem::BumpUpAtCeiling => "snug will raise it no further",
        Problem::OomKilled => "it ran out of memory",
        Problem::Invalid => "snug changes nothing until this is corrected",
        Problem::Reverted => "snug took back a decrease that did harm",
        Problem::Stuck => "some of its Pods need attention",
        Problem::Conflict => "another autoscaler works against snug",
        Problem::StaleUsage => "snug has no fresh usage to go by",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{
        Cluster, NOW, annotated, deployment_id, owned_by, recommendation, running, sample, workload, yaml,
    };
    use crate::model::history::Recorder;
    use crate::model::workload::{WorkloadKind, WorkloadRef};

    fn summary(settings: &str, pod: &str, recommended: Option<&str>, reader: Reader<'_>) -> String {
        let objects = [
            annotated(workload("StatefulSet", "web", "app 1/- 1Gi/-"), settings),
            running("web-0", owned_by("StatefulSet", "web"), pod),
        ];
        let recommendation = recommended.map(|sizes| recommendation("StatefulSet", "web", sizes));
        let status = Cluster::with(objects.into_iter().chain(recommendation)).status("web");
        let mut recorder = Recorder::default();
        recorder.record([sample("-30h", 9.0, 9e9), sample("-1h", 0.125, 134_217_728.0)]);
        let workload = WorkloadRef { kind: WorkloadKind::StatefulSet, name: "web".into() };
        let id = WorkloadId { namespace: "shop".into(), workload };
        let sentences = Subject { id: &id, status: &status, history: &recorder.history, now: NOW }.summary(reader);
        assert!((2..=3).contains(&sentences.len()), "{sentences:?}");
        sentences.join(" ")
    }

    #[test]
    fn a_summary_says_what_is_asked_and_used_what_snug_does_and_what_to_do() {
        let (large, small) = ("app 1/- 1Gi/-", "app 250m/- 1Gi/-");
        let cases: [(&str, &str, Option<&str>, &[&str]); 6] = [
            (
                "",
                large,
                None,
                &[
                    "Each Pod asks for 1 CPU and 1Gi of memory, and the busiest has lately used up to 12",
                    "Nothing is changed",
                ],
            ),
            (
                "auto-deploy: 'false'",
                large,
                Some(small),
                &[
                    "your Recommendation web gives 250m of CPU",
                    "Nothing is applied yet: snug only recommends here. To apply it now, run `snug apply -n shop statefulset/web`.",
                ],
            ),
            ("", large, Some(small), &["snug is bringing it to 250m of CPU and 1Gi of memory, with 0 of 1 Pod there"]),
            ("", small, Some(small), &["which is what your Recommendation web gives", "snug restore"]),
            ("disable-proactive-update: 'true'", small, Some(small), &["Each Pod asks for 250m", "snug resume"]),
            ("schedule: often", large, Some(small), &["snug changes nothing until this is corrected: "]),
        ];
        for (settings, pod, recommended, parts) in cases {
            let said = summary(settings, pod, recommended, Reader::Terminal);
            assert!(parts.iter().all(|part| said.contains(part)), "{settings}: {said}");
        }
    }

    #[test]
    fn no_action_is_advised_that_snug_would_refuse() {
        let said = summary("guard.soak: banana", "app 1/- 1Gi/-", Some("app 250m/- -/-"), Reader::Terminal);
        assert!(!said.contains("snug apply"), "{said}");
    }

    #[test]
    fn no_apply_is_advised_for_a_workload_that_a_vpa_manages() {
        let vpa = yaml(
            "{kind: VerticalPodAutoscaler, metadata: {name: v}, spec: {targetRef: {kind: Deployment, name: web}}}",
        );
        let web = workload("Deployment", "web", "app 1/- 1Gi/-");
        let status = Cluster::with([web, vpa, recommendation("Deployment", "web", "app 250m/- -/-")]).status("web");
        let subject = Subject { id: &deployment_id("web"), status: &status, history: &History::new(), now: NOW };
        let said = subject.summary(Reader::Terminal).join(" ");
        assert!(said.contains("VerticalPodAutoscaler") && !said.contains("snug apply"), "{said}");
    }

    #[test]
    fn a_pod_that_is_named_is_given_its_own_size() {
        let requests = crate::fixtures::pod("app 400m/- 67Mi/-").total().requests;
        let said = summary("", "app 1/- 1Gi/-", None, Reader::TerminalOnPod { name: "web-1", requests });
        assert!(said.starts_with("Pod web-1 asks for 400m of CPU and 67Mi of memory"), "{said}");
    }

    #[test]
    fn the_console_names_its_button_and_no_command() {
        let said = summary("auto-deploy: 'false'", "app 1/- 1Gi/-", Some("app 250m/- -/-"), Reader::Console);
        assert!(said.ends_with("choose Apply.") && !said.contains("snug apply"), "{said}");
    }
}
