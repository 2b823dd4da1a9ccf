//! The index that snug's watches would give, listed once.

use anyhow::{bail, ensure};
use futures::future::join_all;
use jiff::Timestamp;
use kube::Api;
use kube::api::ListParams;

use super::inspector::Inspector;
use super::sizings::NOT_INSTALLED;
use crate::cluster::raw::Raw;
use crate::cluster::{CallError, call, discovery};
use crate::index::{CachedObject, Index, Kind, ObjectKey};
use crate::model::workload::WorkloadKind;
use crate::reconcile::coverage::Coverage;
use crate::settings::Layer;
use crate::tools::preview::inherit_from_sizings;

pub struct Snapshot {
    pub index: Index,
    /// The kinds that the user may not read, and that the index therefore lacks.
    pub unread: Vec<Kind>,
}

type Listed = Result<Vec<(ObjectKey, CachedObject)>, CallError>;

impl Snapshot {
    pub fn warning(&self) -> Option<String> {
        let names = self.unread.iter().map(|kind| kind.name().to_owned()).reduce(|a, b| format!("{a}, {b}"))?;
        Some(format!("this may be incomplete, since you may not read these, which snug also goes by: {names}"))
    }

    /// Lists the workloads and the other kinds that are wanted, in a namespace or for `None` in all.
    pub async fn take(
        inspector: &Inspector,
        namespace: Option<&str>,
        is_wanted: impl Fn(&Kind) -> bool,
    ) -> anyhow::Result<Self> {
        let is_listed =
            |kind: &Kind| (matches!(kind, Kind::Owner(_)) || is_wanted(kind)) && *kind != Kind::KnativeConfig;
        let kinds: Vec<Kind> = Kind::all().filter(is_listed).collect();
        let lists = join_all(kinds.iter().map(|kind| list_kind(inspector, kind, namespace))).await;
        let mut index = Index::new(&inspector.own_namespace);
        let mut unread = Vec::new();
        for (kind, listed) in kinds.into_iter().zip(lists) {
            match listed {
                Ok(all) => all.into_iter().for_each(|(key, cached)| _ = index.record(&key, cached)),
                // RBAC answers before the API server says whether it has the kind at all.
                Err(error) if kind.is_optional() && matches!(error.code, Some(403 | 404)) => {}
                Err(error) if error.code == Some(404) => bail!(NOT_INSTALLED),
                Err(error)
                    if error.is_forbidden()
                        && !matches!(kind, Kind::Owner(WorkloadKind::Deployment) | Kind::Sizing) =>
                {
                    unread.push(kind)
                }
                Err(error) => return Err(error.into()),
            }
        }
        if unread.contains(&Kind::Namespace) {
            for key in index.keys(&Kind::Sizing) {
                index.record(&ObjectKey::of_cluster(&key.namespace), CachedObject::Namespace(Some(Layer::EMPTY)));
            }
        }
        add_custom_kinds(inspector, &mut index, namespace).await;
        if [Kind::Namespace, Kind::AutoscalingPolicy, Kind::ClusterConfig].iter().any(|kind| unread.contains(kind)) {
            inherit_from_sizings(&mut index);
        }
        if is_wanted(&Kind::Node) {
            index.cluster.support = discovery::resize_support(&inspector.client).await?;
        }
        Ok(Self { index, unread })
    }
}

async fn add_custom_kinds(inspector: &Inspector, index: &mut Index, namespace: Option<&str>) {
    for custom in index.custom_kinds() {
        let Ok(resource) = discovery::locate(&inspector.client, &custom).await else { continue };
        let api = Raw::api_with(&inspector.client, &resource, namespace);
        let kind = Kind::Owner(custom);
        for (key, cached) in list(&api, &kind).await.unwrap_or_default() {
            index.record(&key, cached);
        }
    }
}

/// Gets a single namespace by name, since someone who may not list namespaces may often get their own.
async fn list_kind(inspector: &Inspector, kind: &Kind, namespace: Option<&str>) -> Listed {
    let api = |namespace| Raw::api(&inspector.client, kind, namespace);
    let one = match (kind, namespace) {
        (Kind::ClusterConfig, _) => {
            return Ok(vec![(ObjectKey::of_cluster(""), CachedObject::ClusterConfig(inspector.config().await?))]);
        }
        // Someone who may not read the switch learns of it from their Sizings.
        (Kind::Switch, _) => {
            return Ok(vec![(
                ObjectKey::of_cluster(""),
                CachedObject::Switch(inspector.switch().await.ok().flatten()),
            )]);
        }
        (Kind::Namespace, Some(name)) => call("read the namespace", api(None).get_opt(name)).await?,
        _ if kind.has_namespace() => return list(&api(namespace), kind).await,
        _ => return list(&api(None), kind).await,
    };
    Ok(one.iter().map(|object| read(kind, object)).collect())
}

async fn list(api: &Api<Raw>, kind: &Kind) -> Listed {
    let mut all = Vec::new();
    let take = |object: Raw| all.push(read(kind, &object));
    Raw::each(api, "list the cluster's objects", ListParams::default().limit(500), take).await.map(|()| all)
}

fn read(kind: &Kind, object: &Raw) -> (ObjectKey, CachedObject) {
    (
        object.key(),
        CachedObject::read(kind, object.json())
            .unwrap_or_else(|problem| CachedObject::unreadable(kind, object.json(), problem)),
    )
}

/// Whether the applier's decisions depend on this kind.
pub fn is_read_by_applier(kind: &Kind) -> bool {
    *kind != Kind::MetricProfile
}

/// Works out how much of each labelled namespace snug covers. Fails for someone who may not list Pods.
pub async fn coverage(inspector: &Inspector) -> anyhow::Result<Vec<Coverage>> {
    let is_wanted = |kind: &Kind| is_read_by_applier(kind) && !matches!(kind, Kind::Claim | Kind::Quota | Kind::Node);
    let snapshot = Snapshot::take(inspector, inspector.scope.as_deref(), is_wanted).await?;
    ensure!(!snapshot.unread.contains(&Kind::Pod), "you may not list Pods");
    Ok(Coverage::list(&snapshot.index, Timestamp::now()))
}
