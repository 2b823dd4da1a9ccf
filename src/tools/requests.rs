//! What a user can ask for on demand, and how a Sizing shows what came of it.

use super::sizing_state::{ApprovalState, Readiness, SizingState, condition_note};
use crate::api::actions::Verb;
use crate::api::sizing::{READY, Sizing, SizingStatus};
use crate::model::reason::Code;
use crate::settings::{RESTORE, Restore};

#[derive(Clone, Debug)]
pub enum UserRequest {
    /// Applies the Recommendation now. The string is the token that goes in `spec.applyRequest`.
    Apply(String),
    Pause,
    Resume,
    Restore {
        replace: bool,
    },
    /// The cluster's switch has been set, with or without a restore.
    Off {
        restore: Option<Restore>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RequestProgress {
    /// The status does not show the request yet.
    Unseen,
    UnderWay(String),
    Done(String),
    /// snug accepted the request, but some Pods will not get there unaided.
    Stuck(String),
    Failed(String),
}

impl RequestProgress {
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Unseen | Self::UnderWay(_))
    }
}

impl UserRequest {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Apply(_) => Verb::Apply,
            Self::Pause => Verb::Pause,
            Self::Resume => Verb::Resume,
            Self::Restore { .. } => Verb::Restore,
            Self::Off { .. } => Verb::Off,
        }
    }

    /// Says what the request does, for a preview.
    pub fn meaning(&self) -> &'static str {
        match self {
            Self::Apply(_) => {
                "snug applies the recommendation now, whatever the schedule and the learning period. Bounds, step limits and the trial on one Pod still hold."
            }
            Self::Pause | Self::Off { restore: None } => {
                "snug pauses, and stops changing the workload. Running Pods keep their size, and new ones get their template's."
            }
            Self::Resume => "snug takes the workload up again.",
            Self::Restore { .. } | Self::Off { .. } => {
                "Pods go back to what their template asks for, and the workload is paused."
            }
        }
    }

    /// Whether a request for every workload includes this workload.
    pub fn concerns(&self, status: &SizingStatus) -> bool {
        let state = SizingState::from_status(status);
        match self {
            Self::Apply(_) => state.has_recommendation && !state.is_paused(),
            Self::Pause | Self::Off { .. } => true,
            Self::Resume => state.is_paused(),
            Self::Restore { .. } => !status.changes.is_empty(),
        }
    }

    /// Follows a request that has been written. A Sizing keeps only the latest apply, whose answer serves for earlier ones.
    pub fn progress_in(&self, sizing: &Sizing) -> Option<RequestProgress> {
        let status = sizing.status.as_ref()?;
        Some(match (self, &sizing.spec.apply_request) {
            (Self::Apply(_), Some(latest)) => Self::Apply(latest.clone()).progress(status),
            _ => self.progress(status),
        })
    }

    pub fn progress(&self, status: &SizingStatus) -> RequestProgress {
        let state = SizingState::from_status(status);
        let (Some(approval), Some(readiness)) = (state.approval, state.readiness) else {
            let problem = status.condition_among(READY, &[Code::Unreadable]);
            return problem.map_or(RequestProgress::Unseen, |found| RequestProgress::Failed(found.message.clone()));
        };
        let message = |kind| condition_note(status, kind).map(|note| note.to_string()).unwrap_or_default();
        let is_excluded = approval == ApprovalState::Excluded;
        let is_by_hand = status.condition_among(READY, &[Code::ResizedByHand]).is_some();
        match self {
            Self::Pause if is_excluded || state.is_paused() => RequestProgress::Done("paused".into()),
            Self::Resume if !state.is_paused() => RequestProgress::Done("resumed".into()),
            Self::Pause | Self::Resume => RequestProgress::Unseen,
            Self::Apply(token) => {
                let Some(answer) = status.answer.as_ref().filter(|answer| answer.request == *token) else {
                    return RequestProgress::Unseen;
                };
                if !state.was_request_approved {
                    return RequestProgress::Failed(answer.note.to_string());
                }
                match readiness {
                    Readiness::Settled => RequestProgress::Done(message(READY)),
                    Readiness::UnderWay => RequestProgress::UnderWay(message(READY)),
                    _ => RequestProgress::Stuck(message(READY)),
                }
            }
            Self::Off { .. } if !is_excluded => RequestProgress::Unseen,
            Self::Off { restore: None } => RequestProgress::Done("off".into()),
            Self::Off { .. } if status.delivery.as_ref().is_none_or(|one| !one.target.is_empty()) => {
                RequestProgress::Unseen
            }
            Self::Off { restore } => {
                restoring(readiness, message(READY), *restore == Some(Restore::Replace) || is_by_hand)
            }
            Self::Restore { replace } => {
                let stored_replace = status.settings.get(RESTORE).map(|setting| setting.value == "replace");
                if stored_replace != Some(*replace) || (approval != ApprovalState::Restoring && !is_excluded) {
                    return RequestProgress::Unseen;
                }
                restoring(readiness, message(READY), *replace || is_by_hand)
            }
        }
    }

    pub fn is_a_restore(&self) -> bool {
        matches!(self, Self::Restore { .. } | Self::Off { restore: Some(_) })
    }
}

fn restoring(readiness: Readiness, message: String, is_past_replacing: bool) -> RequestProgress {
    match readiness {
        Readiness::Restored => RequestProgress::Done(message),
        Readiness::UnderWay => RequestProgress::UnderWay(message),
        _ if is_past_replacing => RequestProgress::Stuck(message),
        _ => RequestProgress::Stuck(format!("{message}; --replace replaces the Pods that cannot be resized")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::sizing::TARGET_APPROVED;
    use crate::fixtures::NOW;

    #[test]
    fn an_apply_that_another_has_overwritten_follows_that_one() {
        let progress = |answered: &str| {
            let spec = json!({"targetRef": {"kind": "Deployment", "name": "web"}, "applyRequest": "second"});
            let conditions = [(TARGET_APPROVED, "Approved"), (READY, "AtTarget")].map(|(kind, reason)| {
                json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": NOW})
            });
            let status =
                json!({"conditions": conditions, "answer": {"request": answered, "reason": "Approved", "message": ""}});
            let sizing = serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap();
            UserRequest::Apply("first".into()).progress_in(&sizing).unwrap()
        };
        assert!(matches!([progress("older"), progress("second")], [RequestProgress::Unseen, RequestProgress::Done(_)]));
    }

    #[test]
    fn a_requests_progress_follows_from_the_stored_reasons() {
        let apply = || UserRequest::Apply("token".into());
        let restore = |replace| UserRequest::Restore { replace };
        let cases = [
            (apply(), "Approved", "Deferred", "Done"),
            (apply(), "Approved", "Resizing", "UnderWay"),
            (apply(), "Approved", "DisruptionBudget", "UnderWay"),
            (apply(), "Approved", "DoNotDisrupt", "Stuck"),
            (apply(), "Paused", "Paused", "Failed"),
            (apply(), "Approved", "FromALaterRelease", "Unseen"),
            (UserRequest::Apply("another".into()), "Approved", "AtTarget", "Unseen"),
            (UserRequest::Pause, "ManagedByVPA", "ManagedByVPA", "Done"),
            (UserRequest::Pause, "Approved", "AtTarget", "Unseen"),
            (UserRequest::Resume, "Restoring", "Restored", "Unseen"),
            (UserRequest::Resume, "AutoDeployOff", "AutoDeployOff", "Done"),
            (restore(false), "Restoring", "Restored", "Done"),
            (restore(false), "Restoring", "Deferred", "Stuck"),
            (restore(false), "SwitchedOff", "Restored", "Done"),
            (UserRequest::Off { restore: None }, "Paused", "Paused", "Unseen"),
            (UserRequest::Off { restore: Some(Restore::Replace) }, "SwitchedOff", "SwitchedOff", "Unseen"),
            (restore(true), "Restoring", "Restored", "Unseen"),
        ];
        for (request, approval, ready, expected) in cases {
            let conditions = [(TARGET_APPROVED, approval), (READY, ready)].map(|(kind, reason)| {
                json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": NOW})
            });
            let status = json!({
                "conditions": conditions,
                "answer": {"request": "token", "reason": approval, "message": ""},
                "settings": {RESTORE: {"value": "true", "source": "workload"}},
            });
            let progress = format!("{:?}", request.progress(&serde_json::from_value(status).unwrap()));
            assert!(progress.starts_with(expected), "{request:?} {approval} {ready}: {progress}");
        }
    }
}
