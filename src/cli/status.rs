//! `snug status`.

use jiff::Timestamp;
use std::process::ExitCode;

use kube::Client;
use kube::api::ListParams;

use super::connection::Connection;
use super::output::{Output, print_view, warn_if_stopped};
use crate::cluster::call;
use crate::cluster::raw::Raw;
use crate::index::{CachedObject, Kind};
use crate::model::workload::WorkloadRef;
use crate::tools::inspect::sizings::{self, target};
use crate::tools::inspect::{Inspector, snapshot};
use crate::tools::views::status::{Status, UnusedRecommendation, WorkloadStatus};

#[derive(clap::Args)]
pub struct Args {
    /// Only this workload, such as deployment/web
    #[arg(value_parser = target)]
    target: Option<WorkloadRef>,
}

pub async fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let inspector @ Inspector { client, scope, .. } = &connection.inspector(false).await?;
    let namespace = scope.as_deref();
    let target = args.target.as_ref();
    let listed = sizings::list(client, namespace, target).await?;
    let off = inspector.off_notice(&listed).await;
    let workloads = listed.into_iter().map(|sizing| WorkloadStatus::new(sizing, Timestamp::now())).collect();
    // A custom kind is typed in lowercase and without its group, so the two are compared as text.
    let unused_recommendations =
        unused(client, namespace, |workload| target.is_none_or(|target| target.to_string() == workload.to_string()))
            .await?;
    // Someone who may read Sizings and little else still gets those.
    let coverage = if target.is_none() && off.is_none() {
        snapshot::coverage(inspector).await.unwrap_or_default()
    } else {
        Vec::new()
    };
    let status = Status { off, workloads, unused_recommendations, coverage };
    if let Some(target) = target
        && status.workloads.is_empty()
        && status.unused_recommendations.is_empty()
    {
        return Err(sizings::missing(target));
    }
    warn_if_stopped(inspector, output).await;
    print_view(output, &status)?;
    Ok(ExitCode::SUCCESS)
}

async fn unused(
    client: &Client,
    namespace: Option<&str>,
    wanted: impl Fn(&WorkloadRef) -> bool,
) -> anyhow::Result<Vec<UnusedRecommendation>> {
    let api = Raw::api(client, &Kind::Recommendation, namespace);
    let listed = match call("list Recommendations", api.list(&ListParams::default())).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        listed => listed?.items,
    };
    let unused = listed.iter().filter_map(|object| match CachedObject::read(&Kind::Recommendation, object.json()) {
        Ok(CachedObject::Recommendation(Some(recommendation))) if wanted(&recommendation.workload) => {
            UnusedRecommendation::new(object.key().namespace, recommendation)
        }
        _ => None,
    });
    Ok(unused.collect())
}
