//! `snug doctor`: one check for each thing that snug needs of a cluster.

mod certificate;
mod check;
mod history;
mod install;
mod kubelets;
mod permissions;
mod usage;
mod webhook;
mod workloads;

use super::inspect::{Inspector, sizings};
use super::views::checkup::{Check, Checkup, Diagnosis, Health};
use crate::cluster::CallError;

pub async fn examine(inspector: &Inspector) -> Result<Checkup, CallError> {
    inspector.check_connection().await?;
    let listed = sizings::list(&inspector.client, inspector.scope.as_deref(), None).await;
    let check_sizings = |check: &dyn Fn(&[_]) -> Diagnosis| match &listed {
        Ok(all) => check(all),
        Err(error) => Health::Skipped.because(format!("{error:#}")),
    };
    let (switch, crds, rbac, webhook, certificate, leader, resize, settings, namespaces, other_right_sizers) = tokio::join!(
        install::switch(inspector),
        install::crds(inspector),
        permissions::check(inspector),
        webhook::check(inspector),
        certificate::check(inspector),
        install::leader(inspector),
        install::resize(inspector),
        install::settings(inspector),
        workloads::namespaces(inspector),
        workloads::other_right_sizers(inspector),
    );
    // A VPA or an HPA that does work against snug matters more than a webhook that only may.
    let autoscalers = or_warning(check_sizings(&workloads::conflicts), other_right_sizers);
    let (history, kubelets) =
        tokio::join!(history::check(inspector, listed.as_deref().ok()), kubelets::check(inspector));
    let usage = or_warning(check_sizings(&usage::check), kubelets);
    let outcomes = [
        ("crds", crds),
        ("rbac", rbac),
        ("webhook", webhook),
        ("certificate", certificate),
        ("leader", leader),
        ("resize", resize),
        ("settings", settings),
        ("switch", switch),
        ("namespaces", namespaces),
        ("usage", Ok(usage)),
        ("autoscalers", Ok(autoscalers)),
        ("history", Ok(history)),
        ("coverage", Ok(workloads::coverage(inspector).await)),
    ];
    let checks =
        outcomes.into_iter().map(|(name, outcome)| Check { name, diagnosis: outcome.unwrap_or_else(unanswered) });
    Ok(Checkup { checks: checks.collect() })
}

/// Returns the warning, if there is one, in place of a diagnosis that has passed.
fn or_warning(diagnosis: Diagnosis, warning: Option<Diagnosis>) -> Diagnosis {
    match warning {
        Some(warning) if diagnosis.result == Health::Ok => warning,
        _ => diagnosis,
    }
}

fn unanswered(error: CallError) -> Diagnosis {
    if error.is_forbidden() {
        Health::Skipped.because(format!("you may not {}", error.action()))
    } else {
        Health::Failed.because(error.to_string()).fix("check the API server, and try again")
    }
}
