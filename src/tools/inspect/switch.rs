//! Reads and sets the cluster's switch.

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;

use super::inspector::Inspector;
use super::requests::CLI_MANAGER;
use super::user::whoami;
use crate::api::keys::SWITCH;
use crate::api::sizing::{Sizing, TARGET_APPROVED};
use crate::cluster::raw::Raw;
use crate::cluster::{CallError, call};
use crate::index::Kind;
use crate::model::reason::Code;
use crate::settings::Restore;
use crate::settings::switch::{ENDED_BY, SwitchedOff};

impl Inspector {
    /// Reads the switch, which is `None` while snug is on.
    pub async fn switch(&self) -> Result<Option<SwitchedOff>, CallError> {
        let api = Raw::api(&self.client, &Kind::Switch, Some(&self.own_namespace));
        Ok(call("read snug's switch", api.get_opt(SWITCH)).await?.map(|stored| SwitchedOff::read(stored.json())))
    }

    /// Says that snug is off, if it is. Someone who may not read the switch is told what their own Sizings say.
    pub async fn off_notice(&self, sizings: impl IntoIterator<Item = &Sizing>) -> Option<String> {
        let said = sizings.into_iter().find_map(|sizing| {
            Some(sizing.status.as_ref()?.condition_among(TARGET_APPROVED, &[Code::SwitchedOff])?.message.clone())
        });
        self.switch().await.map_or(said, |switch| switch.as_ref().map(ToString::to_string))
    }

    /// Switches snug off. If it is off already, it stays so since the same time, and any restore goes on.
    pub async fn switch_off(&self, restore: Option<Restore>) -> anyhow::Result<SwitchedOff> {
        let off = match self.switch().await? {
            Some(off) => SwitchedOff { restore: off.restore.max(restore), ..off },
            None => {
                SwitchedOff { since: Some(Timestamp::now()), by: whoami(&self.client).await, restore, ended_by: None }
            }
        };
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": SWITCH}, "data": off.to_data()});
        let params = PatchParams::apply(CLI_MANAGER).force();
        match call("switch snug off", self.config_maps().patch(SWITCH, &params, &Patch::Apply(map))).await {
            Err(error) if error.code == Some(404) => {
                bail!("snug is not installed in this cluster: it has no namespace {}", self.own_namespace)
            }
            written => Ok(written.map(|_| off)?),
        }
    }

    /// Returns whether snug was off.
    pub async fn switch_on(&self) -> Result<bool, CallError> {
        // Nothing outlasts the ConfigMap, so the applier reads the name from its last version.
        let signed = Patch::Merge(json!({"data": {ENDED_BY: whoami(&self.client).await}}));
        let params = PatchParams { field_manager: Some(CLI_MANAGER.into()), ..PatchParams::default() };
        let _ = call("sign the switch", self.config_maps().patch(SWITCH, &params, &signed)).await;
        match call("switch snug on", self.config_maps().delete(SWITCH, &DeleteParams::default())).await {
            Err(error) if error.code == Some(404) => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), &self.own_namespace)
    }
}
