//! A Pod to find room for.

use std::sync::Arc;

use crate::model::peers::PeerRules;
use crate::model::placement::Placement;
use crate::model::resources::ByResource;

#[derive(Clone)]
pub struct Resident {
    /// Its workload, or else itself, as a person would name it.
    pub subject: String,
    pub namespace: String,
    /// The node that it has now, or that a Pod like it has.
    pub home: Option<String>,
    pub requests: ByResource<f64>,
    pub placement: Arc<Placement>,
    pub peers: Arc<PeerRules>,
    pub tie: Option<Tie>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    /// The Pod goes with its node.
    Daemon,
    /// The Pod keeps its node, for this reason.
    Unmovable(&'static str),
}

impl Resident {
    pub fn is_daemon(&self) -> bool {
        self.tie == Some(Tie::Daemon)
    }
}
