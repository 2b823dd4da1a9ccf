//! A request for every workload in scope: which workloads it goes to, and what it changes on each. A dry run and the
//! real command both go by [`recipients`].

use kube::Client;

use super::inspector::Inspector;
use super::requests::{BULK_MANAGER, CLI_MANAGER, read_workload, send_keys};
use super::sizings;
use super::waiting::pods_and_scalers;
use crate::api::keys::PREFIX;
use crate::api::sizing::Sizing;
use crate::cluster::raw::Raw;
use crate::formats::kubernetes::managed_fields::owns_annotation;
use crate::model::workload::WorkloadId;
use crate::settings::{PAUSE, RESTORE, in_effect};
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::restoration;
use crate::tools::views::outcomes::RequestOutcome;

pub struct Recipient {
    pub id: WorkloadId,
    /// The annotations that the request may write, or why the workload cannot be read.
    keys: anyhow::Result<Vec<&'static str>>,
}

pub async fn recipients(inspector: &Inspector, request: &UserRequest) -> anyhow::Result<Vec<Recipient>> {
    let client = &inspector.client;
    let mut all = sizings::list(client, inspector.scope.as_deref(), None).await?;
    let index = if request.is_a_restore() { Some(pods_and_scalers(inspector).await?) } else { None };
    all.retain(|sizing| {
        let workload = index.as_ref().and_then(|index| index.workload(&sizing.id()));
        let is_concerned = sizing.status.as_ref().is_some_and(|status| request.concerns(status));
        !sizing.is_orphan() && (is_concerned || workload.is_some_and(|one| restoration::leftover(&one).is_some()))
    });
    if matches!(request, UserRequest::Resume) {
        return Ok(recipients_of_resume(client, &all).await);
    }
    // A pause that a workload has already is left to whoever asked for it.
    let recipient = |sizing: &Sizing| {
        let is_paused = sizing
            .status
            .as_ref()
            .is_some_and(|status| in_effect::pause_and_restore(status, &sizing.id().workload.kind).0);
        Recipient { id: sizing.id(), keys: Ok(if is_paused { vec![RESTORE] } else { vec![PAUSE, RESTORE] }) }
    };
    Ok(all.iter().map(recipient).collect())
}

/// A resume undoes the last pause or restore of many workloads, or where there is none, those of single ones. A pause
/// in a workload's manifest or on its namespace is its owner's choice, and stays.
async fn recipients_of_resume(client: &Client, paused: &[Sizing]) -> Vec<Recipient> {
    let mut read = Vec::new();
    for id in paused.iter().map(Sizing::id) {
        read.push((read_workload(client, &id).await, id));
    }
    let keys_of = |workload: &Raw, manager: &str| -> Vec<&'static str> {
        let is_its = |key: &&str| owns_annotation(workload.json(), manager, &format!("{PREFIX}{key}"));
        [PAUSE, RESTORE].into_iter().filter(is_its).collect()
    };
    let was_in_bulk = read.iter().flat_map(|(workload, _)| workload).any(|one| !keys_of(one, BULK_MANAGER).is_empty());
    let manager = if was_in_bulk { BULK_MANAGER } else { CLI_MANAGER };
    read.into_iter().map(|(workload, id)| Recipient { id, keys: workload.map(|one| keys_of(&one, manager)) }).collect()
}

impl Recipient {
    pub fn stays_paused(&self, request: &UserRequest) -> bool {
        matches!(request, UserRequest::Resume) && self.keys.as_ref().is_ok_and(|keys| !keys.contains(&PAUSE))
    }

    /// Fails as sending would, if the workload cannot be read.
    pub fn into_readable(self) -> anyhow::Result<WorkloadId> {
        self.keys.map(|_| self.id)
    }

    pub async fn send(self, client: &Client, request: &UserRequest) -> RequestOutcome {
        let stays_paused = self.stays_paused(request);
        let Self { id, keys } = self;
        let manager = if matches!(request, UserRequest::Resume) { CLI_MANAGER } else { BULK_MANAGER };
        let progress = match async { send_keys(client, &id, request, manager, &keys?).await }.await {
            Ok(()) if stays_paused => {
                RequestProgress::Done("left paused, as it was before; name it to resume it".into())
            }
            Ok(()) => RequestProgress::Unseen,
            Err(error) => RequestProgress::Failed(format!("{error:#}")),
        };
        RequestOutcome { id, progress }
    }
}
