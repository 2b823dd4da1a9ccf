//! What a user can ask for on demand, and how a Sizing shows what came of it.

use crate::api::sizing::{READY, RECOMMENDATION_READY, SizingStatus, TARGET_APPROVED};
use crate::model::reason::Code;
use crate::reconcile::status::read_back;
use crate::settings::RESTORE;

#[derive(Clone, Debug)]
pub enum Request {
    /// With its `applyRequest`.
    Apply(String),
    Pause,
    Resume,
    Restore {
        replace: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Unseen,
    UnderWay(String),
    Done(String),
    /// Accepted, but some Pods will not get there unaided.
    Stuck(String),
    Failed(String),
}

impl Verdict {
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Unseen | Self::UnderWay(_))
    }
}

impl Request {
    /// Whether a request for every workload includes this one.
    pub fn concerns(&self, status: &SizingStatus) -> bool {
        let is = |kind: &str, codes: &[Code]| status.condition_among(kind, codes).is_some();
        let is_paused = is(TARGET_APPROVED, &[Code::Paused, Code::Restoring]);
        match self {
            Self::Apply(_) => is(RECOMMENDATION_READY, &[Code::Selected]) && !is_paused,
            Self::Pause => true,
            Self::Resume => is_paused,
            Self::Restore { .. } => !status.changes.is_empty(),
        }
    }

    pub fn verdict(&self, status: &SizingStatus) -> Verdict {
        use Code::*;
        let read = |kind: &str| {
            let condition = status.condition(kind)?;
            Some((condition.reason.parse::<Code>().ok()?, format!("{}: {}", condition.reason, condition.message)))
        };
        let Some(((standing, why), (ready, state))) = read(TARGET_APPROVED).zip(read(READY)) else {
            return Verdict::Unseen;
        };
        let is_excluded = matches!(standing, NamespaceNotEnabled | SwitchedOff | ManagedByVPA);
        // These pass with no one's help, or soon may.
        let is_under_way = read_back::is_progress(ready)
            || matches!(ready, DisruptionBudget | WebhookUnreachable | ReplacementWouldNotFit);
        match self {
            Self::Pause if is_excluded || matches!(standing, Paused | Restoring) => Verdict::Done("paused".into()),
            Self::Resume if !matches!(standing, Paused | Restoring) => Verdict::Done("resumed".into()),
            Self::Pause | Self::Resume => Verdict::Unseen,
            Self::Apply(token) => match (status.answer.as_ref().filter(|answer| answer.request == *token), ready) {
                (None, _) => Verdict::Unseen,
                (Some(answer), _) if !Code::is_among(&answer.note.reason, &[Approved]) => {
                    Verdict::Failed(answer.note.to_string())
                }
                (_, AtTarget | Deferred | JobNotDisrupted) => Verdict::Done(state),
                _ if is_under_way => Verdict::UnderWay(state),
                _ => Verdict::Stuck(state),
            },
            Self::Restore { replace } => match status.settings.get(RESTORE).map(|setting| setting.value == "replace") {
                _ if is_excluded => Verdict::Failed(why),
                seen if seen != Some(*replace) || standing != Restoring => Verdict::Unseen,
                _ if ready == Restored => Verdict::Done(state),
                _ if is_under_way => Verdict::UnderWay(state),
                _ if *replace => Verdict::Stuck(state),
                _ => Verdict::Stuck(format!("{state}; --replace replaces the Pods that cannot be resized")),
            },
        }
    }
}
