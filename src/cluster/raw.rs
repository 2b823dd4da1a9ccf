//! An object left as JSON text. Reading it later, on its own, means that one bad object cannot fail
//! a whole list or end a watch.

use std::borrow::Cow;

use kube::api::ListParams;
use kube::core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta};
use kube::{Api, Client, Resource};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::{CallError, call};
use crate::index::{Kind, ObjectKey};

#[derive(Clone, Debug)]
pub struct Raw {
    /// Holds only the name, the namespace, the resourceVersion and the generation.
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub fn api(client: &Client, kind: &Kind, namespace: Option<&str>) -> Api<Self> {
        Self::api_with(client, &resource_of(kind), namespace)
    }

    /// Builds the API of a kind that the index does not hold.
    pub fn api_of<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>) -> Api<Self> {
        Self::api_with(client, &ApiResource::erase::<K>(&()), namespace)
    }

    pub fn api_with(client: &Client, resource: &ApiResource, namespace: Option<&str>) -> Api<Self> {
        match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        }
    }

    /// Gives every object to `visit`, holding one page of them at a time.
    pub async fn each(
        api: &Api<Self>,
        action: &'static str,
        mut params: ListParams,
        mut visit: impl FnMut(Self),
    ) -> Result<(), CallError> {
        loop {
            let page = call(action, api.list(&params)).await?;
            page.items.into_iter().for_each(&mut visit);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub fn key(&self) -> ObjectKey {
        let ObjectMeta { namespace, name, .. } = self.metadata.clone();
        ObjectKey { namespace: namespace.unwrap_or_default(), name: name.unwrap_or_default() }
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }
}

/// Guesses the resource's plural from the kind's name. Only discovery can confirm the guess for a custom kind.
pub fn resource_of(kind: &Kind) -> ApiResource {
    let (group, version) = kind.api_version().split_once('/').unwrap_or(("", kind.api_version()));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind.name()))
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Keys,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Keys {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
            generation: Option<i64>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata: Keys { name, namespace, resource_version, generation } } =
            serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        Ok(Self {
            metadata: ObjectMeta { name, namespace, resource_version, generation, ..ObjectMeta::default() },
            json,
        })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
