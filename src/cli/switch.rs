//! `snug off` and `snug on`.

use super::progress;
use std::process::ExitCode;

use super::act::WaitFlags;
use super::connection::Connection;
use super::misuse::misuse;
use super::output::{Output, print_view};
use crate::settings::Restore;
use crate::tools::inspect::waiting::{Wait, pods_and_scalers};
use crate::tools::inspect::{Inspector, sizings};
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::restoration;
use crate::tools::views::outcomes::{RequestOutcome, RequestOutcomes};
use crate::tools::views::switch::SwitchState;

#[derive(clap::Args)]
pub struct OffArgs {
    /// Also bring every Pod, template and HPA back to its owner's values
    #[arg(long)]
    restore: bool,
    /// Replace the Pods that cannot be resized back, whatever the apply method
    #[arg(long, requires = "restore")]
    replace: bool,
    #[command(flatten)]
    waiting: WaitFlags,
}

pub async fn off(args: &OffArgs, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let inspector = &inspector(connection, "pause").await?;
    let restore = args.restore.then_some(if args.replace { Restore::Replace } else { Restore::ByItsMethod });
    let off = inspector.switch_off(restore).await?;
    let WaitFlags { wait, timeout } = args.waiting;
    let mut outcomes = Vec::new();
    if wait {
        let request = &UserRequest::Off { restore: off.restore };
        let all = sizings::list(&inspector.client, None, None).await?;
        outcomes.extend(
            all.iter()
                .filter(|sizing| !sizing.is_orphan())
                .map(|sizing| RequestOutcome { id: sizing.id(), progress: RequestProgress::Unseen }),
        );
        let timeout = timeout.unsigned_abs();
        Wait { inspector, request, target: None, to_the_end: true, timeout, report: progress::step }
            .follow(&mut outcomes)
            .await?;
        if request.is_a_restore() {
            let strays = restoration::strays(&pods_and_scalers(inspector).await?).into_iter();
            outcomes.extend(strays.map(|(id, why)| RequestOutcome { id, progress: RequestProgress::Failed(why) }));
        }
    }
    let outcomes = RequestOutcomes::new(outcomes, wait);
    let code = if outcomes.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    print_view(output, &SwitchState::off(off, outcomes))?;
    Ok(code)
}

pub async fn on(connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let inspector = inspector(connection, "resume").await?;
    let was_off = inspector.switch_on().await?;
    let is_disabled = inspector.config().await.is_ok_and(|config| !config.settings.enabled);
    print_view(output, &SwitchState::on(was_off, is_disabled))?;
    Ok(ExitCode::SUCCESS)
}

/// Refuses `-n`, since whoever gives it may think that the switch is for one namespace.
async fn inspector(connection: &Connection, instead: &str) -> anyhow::Result<Inspector> {
    let inspector = Inspector::new(connection.client().await?, None).await;
    match connection.namespace.as_ref().filter(|&namespace| *namespace != inspector.own_namespace) {
        Some(namespace) => Err(misuse(format!(
            "snug on and snug off are for the whole cluster, so leave out -n \
             {namespace}; or run snug {instead} -n {namespace} --all"
        ))),
        None => Ok(inspector),
    }
}
