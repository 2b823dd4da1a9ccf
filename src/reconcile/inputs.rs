//! What a reconcile needs besides the index.
//!
//! Memory in use and the pre-check of a disruption take calls, and most reconciles need neither. So a reconcile starts
//! without them and stops with an [`InputRequest`] if it needs one. The applier fetches that, and reconciles again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::api::delivery::PodRef;
use crate::model::usage::Usage;
use crate::settings::cluster::Rate;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub now: Timestamp,
    /// How many resizes the limiter allows.
    pub resize_tokens: usize,
    /// When each Pod whose resize keeps being refused or undone was last tried, by name.
    pub backing_off: BTreeMap<String, Timestamp>,
    pub usage: Option<Usage>,
    /// A reconcile asks about another disruption if the first is refused.
    pub prechecks: Vec<Precheck>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InputRequest {
    /// The memory that the Pods on these nodes use.
    Usage(BTreeSet<String>),
    /// Whether this Pod may be disrupted now, or with none named, whether a rollout may start.
    Precheck(Option<PodRef>),
}

/// Whether the limiter, the webhook and any PodDisruptionBudget allow a disruption.
#[derive(Clone, Debug)]
pub struct Precheck {
    /// Unset for a rollout.
    pub pod: Option<PodRef>,
    pub outcome: Result<(), FailedPrecheck>,
}

#[derive(Clone, Debug)]
pub struct FailedPrecheck {
    pub cause: PrecheckFailure,
    pub retry_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PrecheckFailure {
    RateLimited(Rate),
    WebhookUnreachable(String),
    DisruptionBudget,
    PodGone,
    EvictionRefused(String),
}
