//! Gathers the objects that sizes depend on, from a cluster or from files. snug need not be installed.

use anyhow::ensure;
use jiff::Timestamp;
use kube::api::ListParams;

use crate::api::usage_history::UsageHistory;
use crate::cli::connection::Connection;
use crate::cli::input::Manifest;
use crate::cli::offline::OfflineCluster;
use crate::cli::progress;
use crate::cluster::raw::Raw;
use crate::formats::manifests;
use crate::index::{Kind, ObjectKey, Requeue};
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::settings::Layer;
use crate::tools::estate::{Estate, PastUsage};
use crate::tools::inspect::Inspector;
use crate::tools::inspect::snapshot::Snapshot;
use crate::tools::report::inventory::Inventory;

const PAGE_SIZE: u32 = 500;
const HISTORY_PAGE_SIZE: u32 = 100;

pub struct Survey {
    pub estate: Estate,
    pub inventory: Inventory,
    /// What could not be read.
    pub warnings: Vec<String>,
}

impl Survey {
    pub async fn connect(connection: &Connection, defaults_to_all: bool) -> anyhow::Result<Inspector> {
        let inspector = connection.inspector_of(&Kind::Owner(WorkloadKind::Deployment), defaults_to_all).await?;
        inspector.check_connection().await?;
        Ok(inspector)
    }

    pub async fn from_cluster(inspector: &Inspector) -> anyhow::Result<Self> {
        progress::step("listing the workloads".into());
        let is_installed = !inspector.kinds().await?.is_empty();
        let is_wanted = |kind: &Kind| is_installed || !kind.api_version().starts_with("snug.dev/");
        let snapshot = Snapshot::take(inspector, inspector.scope.as_deref(), is_wanted).await?;
        let warnings = snapshot.warning().into_iter().collect();
        let mut survey =
            Self { estate: Estate::new(snapshot.index, Timestamp::now()), inventory: Inventory::default(), warnings };
        ensure!(
            !survey.ids().is_empty(),
            "there are no workloads here; check the namespace's name, or take all with -A"
        );
        let namespaces = Raw::api(&inspector.client, &Kind::Namespace, None);
        let mut add = |object: Raw| survey.inventory.add(&Kind::Namespace, object.key(), object.json());
        // Someone who may not read a namespace has had the snapshot's warning.
        match &inspector.scope {
            Some(name) => namespaces.get(name).await.into_iter().for_each(add),
            None => {
                _ = Raw::each(&namespaces, "list namespaces", ListParams::default().limit(PAGE_SIZE), &mut add).await
            }
        }
        survey.opt_in();
        Ok(survey)
    }

    /// Each manifest that cannot be read gives a warning.
    pub fn from_files(all: &[Manifest], connection: &Connection) -> Self {
        let OfflineCluster { index, unreadable, .. } = OfflineCluster::from_manifests(all, connection);
        let mut inventory = Inventory::default();
        for Manifest { object, .. } in all {
            let [namespace, name] = ["namespace", "name"].map(|key| manifests::text(&object["metadata"][key]));
            let namespace = namespace.or(connection.namespace.clone()).unwrap_or("default".into());
            if let Some(kind) = Inventory::KINDS.iter().find(|kind| object["kind"] == kind.name()) {
                inventory.add(kind, ObjectKey { namespace, name: name.unwrap_or_default() }, &object.to_string());
            }
        }
        let warnings = unreadable.iter().map(ToString::to_string).collect();
        let mut survey = Self { estate: Estate::new(index, Timestamp::now()), inventory, warnings };
        survey.opt_in();
        survey.inventory.check_pods_against(&survey.estate.index);
        survey
    }

    /// Lists every workload, in order of namespace.
    pub fn ids(&self) -> Vec<WorkloadId> {
        self.estate.index.affected(&Requeue::Cluster)
    }

    /// Lists every Node, Pod and HPA, whatever the scope, since all Pods take room.
    pub async fn list_nodes_and_pods(&mut self, inspector: &Inspector) -> anyhow::Result<()> {
        for kind in Inventory::KINDS.into_iter().filter(|kind| *kind != Kind::Namespace) {
            progress::step(format!("listing every {}", kind.name()));
            let add = |object: Raw| self.inventory.add(&kind, object.key(), object.json());
            let params = ListParams::default().limit(PAGE_SIZE);
            match Raw::each(&Raw::api(&inspector.client, &kind, None), "list nodes and Pods", params, add).await {
                Err(error) if error.is_forbidden() => {
                    self.inventory.gap.get_or_insert(format!("you may not list every {}", kind.name()));
                }
                listed => listed?,
            }
        }
        Ok(())
    }

    /// Reads the usage that an installed snug has saved.
    pub async fn list_saved_usage(&mut self, inspector: &Inspector) {
        progress::step("reading the usage that snug has saved".into());
        let api = Raw::api_of::<UsageHistory>(&inspector.client, inspector.scope.as_deref());
        let add = |object: Raw| {
            let Ok(UsageHistory { spec, .. }) = serde_json::from_str(object.json()) else { return };
            let id = WorkloadId { namespace: object.key().namespace, workload: (&spec.target_ref).into() };
            self.estate.usage.extend(spec.open().map(|history| (id, PastUsage { history, until: spec.saved_at.0 })));
        };
        if let Err(error) = Raw::each(&api, "list usage", ListParams::default().limit(HISTORY_PAGE_SIZE), add).await {
            self.warnings.push(error.to_string());
        }
    }

    fn opt_in(&mut self) {
        let names: Vec<String> = self.estate.index.namespaces().map(|namespace| namespace.name.clone()).collect();
        for name in names {
            let settings = self.inventory.namespaces.get(&name).map_or(Layer::EMPTY, |(_, settings)| settings.clone());
            self.estate.opt_in(&name, settings);
        }
    }
}
