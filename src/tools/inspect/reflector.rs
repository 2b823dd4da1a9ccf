//! A reduced copy of every object of one kind, kept up by a watch, so that no page waits for a list.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Api;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::sizings::NOT_INSTALLED;
use crate::cluster::raw::Raw;
use crate::cluster::root_cause;
use crate::cluster::watch::{CRD_POLL_INTERVAL, is_routine};
use crate::index::ObjectKey;

pub struct Mirror<T>(watch::Receiver<Reflection<T>>);

pub struct Reflection<T> {
    /// Unset until a list has succeeded.
    pub objects: Option<BTreeMap<ObjectKey, Arc<T>>>,
    /// Why they are missing, or may be out of date.
    pub failure: Option<String>,
}

impl<T: Send + Sync + 'static> Mirror<T> {
    pub fn start(api: Api<Raw>, read: fn(&Raw) -> Option<T>) -> Self {
        let (sender, receiver) = watch::channel(Reflection { objects: None, failure: None });
        tokio::spawn(async move {
            // Starting over after a failure, because a watch that has recovered does not say so.
            while !sender.is_closed() {
                let failure = follow(api.clone(), read, &sender).await;
                sender.send_modify(|reflection| reflection.failure = failure);
                sleep(CRD_POLL_INTERVAL).await;
            }
        });
        Self(receiver)
    }

    /// Waits this long at most for the first list.
    pub async fn look(&self, patience: Duration) -> Reflection<T> {
        let mut receiver = self.0.clone();
        _ = timeout(patience, receiver.wait_for(|seen| seen.objects.is_some() || seen.failure.is_some())).await;
        let seen = receiver.borrow();
        Reflection { objects: seen.objects.clone(), failure: seen.failure.clone() }
    }
}

async fn follow<T>(
    api: Api<Raw>,
    read: fn(&Raw) -> Option<T>,
    sender: &watch::Sender<Reflection<T>>,
) -> Option<String> {
    let (mut events, mut listed) = (pin!(watcher(api, watcher::Config::default().page_size(250))), BTreeMap::new());
    let put = |object: &Raw, value: Option<T>| {
        sender.send_modify(|reflection| {
            let Some(objects) = &mut reflection.objects else { return };
            objects.remove(&object.key());
            objects.extend(value.map(|value| (object.key(), value.into())));
        })
    };
    loop {
        match events.next().await? {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend(read(&object).map(|value| (object.key(), value.into()))),
            Ok(Event::InitDone) => {
                _ = sender.send_replace(Reflection { objects: Some(std::mem::take(&mut listed)), failure: None })
            }
            Ok(Event::Apply(object)) => put(&object, read(&object)),
            Ok(Event::Delete(object)) => put(&object, None),
            Err(error) if is_routine(&error) => {}
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) => {
                return Some(if status.code == 404 { NOT_INSTALLED.into() } else { status.message });
            }
            Err(error) => return Some(format!("cannot reach the cluster: {}", root_cause(&error))),
        }
    }
}
