//! What the doctor's checks share.

use crate::cluster::CallError;
use crate::tools::views::checkup::Diagnosis;

/// An error means that the cluster did not answer, so the check could not be made.
pub type CheckResult = Result<Diagnosis, CallError>;

pub const REINSTALL: &str = "run helm upgrade --install with this release's chart, or apply its install.yaml";

/// Names the first few items, and says how many more there are.
pub fn first_few(all: &[String]) -> String {
    const SHOWN: usize = 5;
    let more = if all.len() > SHOWN { format!(" and {} more", all.len() - SHOWN) } else { String::new() };
    all[..all.len().min(SHOWN)].join(", ") + &more
}
