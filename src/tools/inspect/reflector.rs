//! A reduced copy of every object of one kind, kept current by a watch, so that no page waits for a list.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::Api;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::watch;
use tokio::time::timeout;

use super::sizings::NOT_INSTALLED;
use crate::cluster::raw::Raw;
use crate::cluster::root_cause;
use crate::cluster::watch::{backoff, is_routine};
use crate::index::ObjectKey;

pub struct Reflector<T>(watch::Receiver<ReflectorState<T>>);

pub struct ReflectorState<T> {
    /// The objects are `None` until a list has succeeded.
    pub objects: Option<BTreeMap<ObjectKey, Arc<T>>>,
    /// Why the objects are missing, or may be out of date.
    pub failure: Option<String>,
}

impl<T: Send + Sync + 'static> Reflector<T> {
    pub fn start(api: Api<Raw>, read: fn(&Raw) -> Option<T>) -> Self {
        let (sender, receiver) = watch::channel(ReflectorState { objects: None, failure: None });
        tokio::spawn(async move {
            // Each attempt starts with a new list, because a watch that has recovered does not say so. The back-off
            // wraps whole attempts, since any event would reset it, even the one that only announces a list.
            let attempts = stream::repeat(()).then(|()| watch_until_failure(api.clone(), read, &sender));
            let mut attempts = pin!(attempts.backoff(backoff()));
            while let Some(Err(failure)) = attempts.next().await
                && !sender.is_closed()
            {
                sender.send_modify(|state| state.failure = Some(failure));
            }
        });
        Self(receiver)
    }

    /// Returns what is known now, after waiting up to `list_timeout` for the first list.
    pub async fn current(&self, list_timeout: Duration) -> ReflectorState<T> {
        let mut receiver = self.0.clone();
        _ = timeout(list_timeout, receiver.wait_for(|state| state.objects.is_some() || state.failure.is_some())).await;
        let state = receiver.borrow();
        ReflectorState { objects: state.objects.clone(), failure: state.failure.clone() }
    }
}

/// A watcher's stream never ends, so this returns only with an error, in words for the user.
async fn watch_until_failure<T>(
    api: Api<Raw>,
    read: fn(&Raw) -> Option<T>,
    sender: &watch::Sender<ReflectorState<T>>,
) -> Result<(), String> {
    let mut events = pin!(watcher(api, watcher::Config::default().page_size(250)));
    let mut listed = BTreeMap::new();
    let put = |object: &Raw, value: Option<T>| {
        sender.send_modify(|state| {
            let Some(objects) = &mut state.objects else { return };
            objects.remove(&object.key());
            objects.extend(value.map(|value| (object.key(), value.into())));
        })
    };
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend(read(&object).map(|value| (object.key(), value.into()))),
            Ok(Event::InitDone) => {
                _ = sender.send_replace(ReflectorState { objects: Some(std::mem::take(&mut listed)), failure: None })
            }
            Ok(Event::Apply(object)) => put(&object, read(&object)),
            Ok(Event::Delete(object)) => put(&object, None),
            Err(error) if is_routine(&error) => {}
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) => {
                return Err(if status.code == 404 { NOT_INSTALLED.into() } else { status.message });
            }
            Err(error) => return Err(format!("cannot reach the cluster: {}", root_cause(&error))),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::http::{Request, Response};
    use parking_lot::Mutex;
    use serde_json::json;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::index::Kind;

    #[tokio::test(start_paused = true)]
    async fn failed_lists_are_retried_ever_more_slowly_and_a_good_one_clears_the_failure() {
        let lists = Arc::new(Mutex::new(Vec::new()));
        let recorded = lists.clone();
        let api_server = tower::service_fn(move |request: Request<kube::client::Body>| {
            let lists = recorded.clone();
            async move {
                if request.uri().query().unwrap().contains("watch=true") {
                    std::future::pending::<()>().await;
                }
                lists.lock().push(Instant::now());
                let (code, body) = if lists.lock().len() <= 4 {
                    (404, json!({"kind": "Status", "status": "Failure", "code": 404}))
                } else {
                    (200, json!({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "web"}}]}))
                };
                Response::builder().status(code).body(Body::from(body.to_string()))
            }
        });
        let client = kube::Client::new(api_server, "shop");
        let reflector = Reflector::start(Raw::api(&client, &Kind::Sizing, None), |_| Some(()));
        assert_eq!(reflector.current(Duration::from_secs(1)).await.failure.as_deref(), Some(NOT_INSTALLED));

        sleep(Duration::from_secs(60)).await;
        let state = reflector.current(Duration::ZERO).await;
        assert_eq!((state.objects.unwrap().len(), state.failure), (1, None));
        let lists = lists.lock();
        assert!(
            lists[4] - lists[3] >= Duration::from_secs(4) && lists[1] - lists[0] < Duration::from_secs(2),
            "{lists:?}"
        );
    }
}
