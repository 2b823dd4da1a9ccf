//! `snug plan`.

use std::process::ExitCode;

use jiff::Timestamp;

use super::connection::Connection;
use super::offline::{Files, OfflineCluster};
use super::output::{Output, complain, print_view};
use crate::tools::views::findings::Severity;
use crate::tools::views::plan::OfflinePlan;

pub fn run(files: &Files, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let OfflineCluster { index, unreadable, mut objects, targets, .. } = OfflineCluster::read(files, connection)?;
    if !unreadable.is_empty() {
        unreadable.iter().for_each(|finding| complain(finding.severity, &finding.to_string()));
        return Ok(ExitCode::FAILURE);
    }
    for (id, place) in targets.iter().filter(|(id, _)| index.workload(id).is_none()) {
        let message = format!("it names {} in namespace {}, which is not in the input", id.workload, id.namespace);
        objects.add(Severity::Warning, place, [message]);
    }
    let plan = OfflinePlan::new(index, Timestamp::now());
    print_view(output, &plan)?;
    objects.findings.iter().for_each(|finding| complain(finding.severity, &finding.to_string()));
    plan.problems.iter().for_each(|problem| complain(Severity::Error, problem));
    Ok(if plan.problems.is_empty() && objects.count(Severity::Error) == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
