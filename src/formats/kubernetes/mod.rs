//! Views of Kubernetes objects that borrow from their JSON and skip every field snug has no use for.
//!
//! The same views read watch events, admission reviews and manifests. Nothing is ever written back
//! through them, so a field from a newer Kubernetes cannot be lost.

mod affinity;
mod ceilings;
pub mod constraints;
mod container;
mod controllers;
pub(super) mod knative;
mod language;
mod launch;
pub mod managed_fields;
pub mod peers;
pub mod pod;
pub mod pod_metrics;
pub mod query_services;
pub mod resource_list;
pub mod running;
pub mod scalers;
pub mod summary;
pub mod tunables;
pub mod workload;
mod workload_parts;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::de::{self, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::selector::Labels;
use crate::model::workload::{OwnerRef, WorkloadKind, WorkloadRef, group_of};

/// Reads JSON, naming the path to whatever is wrong.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|untraced| {
        // Tracking the path is slow, so only a failure pays for it.
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let place = traced.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        let text = untraced.to_string();
        let problem = text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem);
        place.map_or_else(|| problem.into(), |place| format!("{place}: {problem}"))
    })
}

/// A string, or the number or boolean that YAML made of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(pub Cow<'a, str>);

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&Text<'_>> for String {
    fn from(text: &Text<'_>) -> Self {
        text.0.as_ref().into()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Scalar;

        impl<'de> Visitor<'de> for Scalar {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
                Ok(value.to_string().into())
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
                Ok(value.to_string().into())
            }

            fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
                Ok(value.to_string().into())
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
                Ok(value.to_string().into())
            }

            fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
                Ok("".into())
            }
        }

        deserializer.deserialize_any(Scalar).map(Text)
    }
}

/// Labels, annotations or ConfigMap data.
#[derive(Debug, Default, Deserialize)]
pub struct TextMap<'a>(#[serde(borrow)] BTreeMap<Text<'a>, Text<'a>>);

impl TextMap<'_> {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.0.as_ref())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.0.as_ref(), value.0.as_ref()))
    }

    pub fn to_labels(&self) -> Labels {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub uid: Text<'a>,
    pub resource_version: Text<'a>,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub labels: TextMap<'a>,
    /// The annotations, unset when the object has no such map, which a patch must then add.
    pub annotations: Option<TextMap<'a>>,
    owner_references: Vec<OwnerReference<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference<'a> {
    #[serde(borrow)]
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    controller: Option<bool>,
}

impl Metadata<'_> {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key)
    }

    pub fn all_annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.annotations.iter().flat_map(TextMap::iter)
    }

    pub fn has_owner(&self, workload: &WorkloadRef) -> bool {
        self.owner_references.iter().any(|owner| owner.kind.0 == workload.kind.name() && owner.name.0 == workload.name)
    }

    pub fn controller(&self) -> Option<OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true)).map(OwnerReference::identity)
    }

    /// Returns the object's controller, or else a custom resource that owns it. Some operators reconcile what they
    /// create without marking themselves as its controller.
    pub fn parent_cr(&self) -> Option<OwnerRef> {
        let custom = || self.owner_references.iter().find(|owner| group_of(&owner.api_version.0).contains('.'));
        self.controller().or_else(|| custom().map(OwnerReference::identity))
    }
}

impl OwnerReference<'_> {
    fn identity(&self) -> OwnerRef {
        let kind = WorkloadKind::named(&self.api_version.0, &self.kind.0);
        OwnerRef { reference: WorkloadRef { kind, name: (&self.name).into() }, uid: (&self.uid).into() }
    }
}

/// Any object, with its spec and status read as the given types.
#[derive(Debug, Deserialize)]
pub struct Object<'a, Spec = IgnoredAny, Status = IgnoredAny> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    pub spec: Option<Spec>,
    pub status: Option<Status>,
}
