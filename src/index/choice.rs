//! Picks one of the Recommendations that name a workload.

use jiff::Timestamp;

use super::cluster_scoped::ClusterScoped;
use super::namespace::NamespaceIndex;
use super::object::Recommendation;
use super::workload::IndexedWorkload;
use crate::api::target::Target;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;

/// Picks the newest valid Recommendation, a user's before snug's own. The one in force keeps its place if it is edited
/// into an invalid one, so that a typo holds the workload still and does not hand it to an older Recommendation.
pub fn winner<'a>(all: &[&'a Recommendation], last: Option<&Target>) -> Option<&'a Recommendation> {
    let in_force = |recommendation: &Recommendation| {
        last.is_some_and(|last| last.recommendation.name == recommendation.origin.name)
    };
    all.iter().copied().max_by_key(|recommendation| {
        // A Recommendation that is still in a file is newer than any in a cluster.
        let created = recommendation.created.unwrap_or(Timestamp::MAX);
        (
            recommendation.sizes.is_ok() || in_force(recommendation),
            !recommendation.is_own,
            created,
            &recommendation.origin.name,
        )
    })
}

pub fn usable<'a>(
    all: &[&'a Recommendation],
    last: Option<&Target>,
) -> Result<(&'a Recommendation, &'a Sizes), Reason> {
    let recommendation = winner(all, last).ok_or_else(|| {
        Code::NoRecommendation.because("snug has computed no size yet, and no Recommendation names this workload")
    })?;
    match &recommendation.sizes {
        Ok(sizes) => Ok((recommendation, sizes)),
        Err(problem) => {
            Err(Code::InvalidRecommendation
                .because(format!("Recommendation {}: {problem}", recommendation.origin.name)))
        }
    }
}

/// Whether a Recommendation is the one that its workload follows, for its `Accepted` condition.
pub fn acceptance(
    recommendation: &Recommendation,
    winner: Option<&Recommendation>,
    cluster: &ClusterScoped,
    namespace: &NamespaceIndex,
) -> Result<Reason, Reason> {
    let workload = &recommendation.workload;
    let indexed = namespace.owners.named(workload).map(|entry| IndexedWorkload::new(cluster, namespace, entry));
    let is_parent_cr = namespace.owners.children_of(workload).next().is_some();
    match (&recommendation.sizes, cluster.access.get(&workload.kind)) {
        (Err(problem), _) => Err(Code::InvalidRecommendation.because(problem)),
        (_, Some(Err(problem))) if !is_parent_cr => Err(Code::WorkloadNotFound.because(problem)),
        _ if indexed.is_none() && !is_parent_cr => Err(Code::WorkloadNotFound.because(format!(
            "there is no {workload} in this namespace, or another workload controls it; check spec.targetRef"
        ))),
        // Naming the winner here would rewrite every earlier Recommendation whenever one is added.
        _ if winner.is_some_and(|winner| winner.origin != recommendation.origin) => Err(Code::Superseded.because(
            format!("another Recommendation also names {workload}, and outranks it; snug explain says which"),
        )),
        _ if is_parent_cr => {
            Ok(Code::Selected.because(format!("the workloads of {workload} use it, unless they have their own")))
        }
        _ if let Some(other) = indexed.and_then(|indexed| indexed.sizing_name_taken_by()) => Err(Code::NameTaken
            .because(format!(
                "a workload of the same name in {} has the Sizing; rename one of them",
                other.kind.api_version()
            ))),
        _ => Ok(Code::Selected.because(format!("{workload} uses it; its Sizing shows whether it is applied"))),
    }
}

/// Lists the workload's Recommendations that it does not follow, each with why.
pub fn passed_over<'a>(workload: &IndexedWorkload<'a>) -> Vec<(&'a Recommendation, Reason)> {
    let all = workload.recommendations();
    let winner = winner(&all, workload.last_target());
    let refused = |&one| Some((one, acceptance(one, winner, workload.cluster, workload.namespace).err()?));
    all.iter().filter_map(refused).collect()
}
