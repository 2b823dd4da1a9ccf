//! The one Pod that is brought to a decrease before the others.

use super::{PodPlan, Rollout};
use crate::api::target::Target;
use crate::index::OwnPod;
use crate::model::reason::{Code, Reason};
use crate::reconcile::guard::Guarded;
use crate::settings::{FALLBACK_REASONS, Settings};

pub struct Canary<'a> {
    /// Unset while no Pod is fit to be it.
    uid: Option<&'a String>,
    target: &'a Target,
    settings: Settings,
    pub state: &'a Reason,
}

impl<'a> Canary<'a> {
    pub fn of(guarded: &'a Guarded, settings: &Settings) -> Option<Self> {
        Some(Self {
            uid: guarded.record.soak.as_ref()?.canary.as_ref().map(|pod| &pod.uid),
            target: guarded.trial.as_ref()?,
            settings: settings.for_canary(),
            state: guarded.reasons.iter().find(|reason| reason.code == Code::Soaking)?,
        })
    }
}

impl<'a> Rollout<'a> {
    /// The canary is never replaced for its size, since its replacement would not have it.
    pub(super) fn outlook_of_any(&self, own: OwnPod<'a>) -> PodPlan<'a> {
        let Some(Canary { target, settings, state, .. }) =
            self.canary.filter(|canary| canary.uid == Some(&own.pod.uid))
        else {
            return self.outlook(own);
        };
        let outlook = Rollout { target, settings, hold: None, ..*self }.outlook(own);
        let is_stuck = FALLBACK_REASONS.contains(&outlook.state.code);
        PodPlan { state: if is_stuck { (*state).clone() } else { outlook.state.clone() }, ..outlook }
    }
}
