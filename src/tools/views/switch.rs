//! What `snug off` and `snug on` print.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::outcomes::RequestOutcomes;
use super::text::printable;
use crate::settings::switch::SwitchedOff;

#[derive(Serialize)]
pub struct SwitchState {
    off: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    restore: bool,
    message: String,
    #[serde(flatten)]
    outcomes: RequestOutcomes,
}

impl SwitchState {
    pub fn off(off: SwitchedOff, outcomes: RequestOutcomes) -> Self {
        Self {
            off: true,
            message: off.to_string(),
            since: off.since,
            by: off.by,
            restore: off.restore.is_some(),
            outcomes,
        }
    }

    pub fn on(was_off: bool, is_disabled: bool) -> Self {
        let state = if was_off { "snug is on" } else { "snug was on already" };
        let but = if is_disabled { ", but changes nothing while enableWorkloadAutoscaler is false" } else { "" };
        let outcomes = RequestOutcomes::new(Vec::new(), false);
        Self { off: false, since: None, by: None, restore: false, message: format!("{state}{but}"), outcomes }
    }
}

impl fmt::Display for SwitchState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}.", printable(&self.message))?;
        let [done, failed] = self.outcomes.counts();
        if done + failed > 0 {
            writeln!(
                f,
                "{done} of {} workloads are {}.",
                done + failed,
                if self.restore { "restored" } else { "off" }
            )?;
        }
        self.outcomes.write_failures(f)
    }
}
