//! `snug validate`.

use std::process::ExitCode;

use jiff::Timestamp;

use super::connection::Connection;
use super::offline::{Files, OfflineCluster};
use super::output::{Output, print_view};
use crate::index::{Kind, ObjectKey, Requeue, runtime};
use crate::settings::clashes;
use crate::tools::views::findings::{Findings, Severity};

pub fn run(files: &Files, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let OfflineCluster { index, unreadable, objects, settings, places, .. } = OfflineCluster::read(files, connection)?;
    let mut findings = Findings {
        objects: places.len() + unreadable.len(),
        findings: [unreadable, objects.findings, settings.findings].concat(),
    };
    // Settings from different levels can clash only once they meet on a workload.
    for id in index.affected(&Requeue::Cluster) {
        let key = ObjectKey { namespace: id.namespace.clone(), name: id.workload.name.clone() };
        if let Some((workload, place)) =
            index.workload(&id).zip(places.get(&(Kind::Owner(id.workload.kind.clone()), key)))
        {
            findings.add(Severity::Error, place, clashes(&workload.resolve(Timestamp::now()).settings));
            findings.add(Severity::Warning, place, runtime::label_problems(&workload, &workload.baseline()));
        }
    }
    print_view(output, &findings)?;
    Ok(if findings.count(Severity::Error) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
