//! `snug doctor`: one check for each thing that snug needs of a cluster.

mod certificate;
mod check;
mod install;
mod permissions;
mod workloads;

use super::inspect::{Inspector, sizings};
use super::views::checkup::{Check, Checkup, Diagnosis, Health};
use crate::cluster::CallError;

pub async fn examine(inspector: &Inspector) -> Result<Checkup, CallError> {
    inspector.reach().await?;
    let listed = sizings::list(&inspector.client, inspector.scope.as_deref(), None).await;
    let of_sizings = |check: fn(&[_]) -> Diagnosis| match &listed {
        Ok(all) => check(all),
        Err(error) => Health::Skipped.because(format!("{error:#}")),
    };
    let (crds, rbac, webhook, certificate, leader, resize, settings, namespaces, rivals) = tokio::join!(
        install::crds(inspector),
        permissions::check(inspector),
        install::webhook(inspector),
        certificate::check(inspector),
        install::leader(inspector),
        install::resize(inspector),
        install::settings(inspector),
        workloads::namespaces(inspector),
        workloads::rivals(inspector),
    );
    let conflicts =
        Some(of_sizings(workloads::conflicts)).filter(|found| found.result != Health::Ok || rivals.is_none());
    let outcomes = [
        ("crds", crds),
        ("rbac", rbac),
        ("webhook", webhook),
        ("certificate", certificate),
        ("leader", leader),
        ("resize", resize),
        ("settings", settings),
        ("namespaces", namespaces),
        ("usage", Ok(of_sizings(workloads::usage))),
    ];
    let checks =
        outcomes.into_iter().map(|(name, outcome)| Check { name, diagnosis: outcome.unwrap_or_else(unanswered) });
    let autoscalers = conflicts.or(rivals).map(|diagnosis| Check { name: "autoscalers", diagnosis });
    Ok(Checkup { checks: checks.chain(autoscalers).collect() })
}

fn unanswered(error: CallError) -> Diagnosis {
    match error.is_forbidden() {
        true => Health::Skipped.because(format!("you may not {}", error.action())),
        false => Health::Failed.because(error.to_string()).fix("check the API server, and try again"),
    }
}
