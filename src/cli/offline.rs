//! Builds from manifests the index that watches would give, and notes what is wrong with each object.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connection::Connection;
use super::input::{self, Manifest};
use crate::api::keys::{CLUSTER_DEFAULTS, DEFAULT_NAMESPACE, PREFIX};
use crate::api::metric_profile::MetricProfileSpec;
use crate::api::policy::AutoscalingPolicySpec;
use crate::api::recommendation::RecommendationSpec;
use crate::api::recommendation_policy::RecommendationPolicySpec;
use crate::formats::kubernetes::{Object, parse};
use crate::formats::{knative, manifests, stormforge};
use crate::index::{CachedObject, Index, Kind, ObjectKey, Owner};
use crate::model::is_dns_label;
use crate::model::workload::{WorkloadId, WorkloadKind, group_of};
use crate::settings::Layer;
use crate::tools::views::findings::{Finding, Findings, Place, Severity};

#[derive(clap::Args)]
pub struct Files {
    /// Workloads, Recommendations and policies, with any Namespaces, constraints, autoscalers and cluster-defaults
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
}

pub struct OfflineCluster {
    pub index: Index,
    /// Objects that could not be read at all, and are missing from the index.
    pub unreadable: Vec<Finding>,
    /// Findings about Recommendations, policies, and the input as a whole.
    pub objects: Findings,
    /// Findings about each object's own settings, whether or not a workload ends up using them.
    pub settings: Findings,
    /// The workload that each Recommendation names.
    pub targets: Vec<(WorkloadId, Place)>,
    pub places: HashMap<(Kind, ObjectKey), Place>,
}

impl OfflineCluster {
    pub fn read(files: &Files, connection: &Connection) -> anyhow::Result<Self> {
        Ok(Self::from_manifests(&input::read(&files.files)?, connection))
    }

    pub fn from_manifests(manifests: &[Manifest], connection: &Connection) -> Self {
        let mut offline = Self {
            index: Index::new(DEFAULT_NAMESPACE),
            unreadable: Vec::new(),
            objects: Findings::default(),
            settings: Findings::default(),
            targets: Vec::new(),
            places: HashMap::new(),
        };
        let default_namespace = connection.namespace.as_deref().unwrap_or("default");
        let mut unknown = Vec::new();
        for manifest in manifests {
            match kind_of(&manifest.object).transpose() {
                Some(kind) => offline.take(kind, manifest, default_namespace),
                None => unknown.push(manifest),
            }
        }
        offline.opt_in();
        // Custom workload kinds and Knative's rules come from other objects, so they are known only once those are
        // read.
        let named = offline.index.custom_kinds();
        for manifest in unknown {
            let kind = controller_kind(&manifest.object);
            if named.contains(&kind) {
                offline.take(Ok(Kind::Owner(kind)), manifest, default_namespace);
            }
        }
        offline.opt_in();
        for manifest in manifests {
            offline.check_knative(manifest, default_namespace);
            offline.check_stormforge(manifest, default_namespace);
        }
        offline
    }

    fn take(&mut self, kind: Result<Kind, String>, manifest: &Manifest, default_namespace: &str) {
        let mut place = place_of(manifest);
        if let Err(message) = kind.and_then(|kind| self.add(kind, &manifest.object, &mut place, default_namespace)) {
            self.unreadable.push(Finding { severity: Severity::Error, place, message });
        }
    }

    /// A namespace that the input leaves out counts as opted in.
    fn opt_in(&mut self) {
        let namespaces: BTreeSet<&String> = self.places.keys().map(|(_, key)| &key.namespace).collect();
        for key in namespaces.into_iter().filter(|name| !name.is_empty()).map(|name| ObjectKey::of_cluster(name)) {
            if !self.places.contains_key(&(Kind::Namespace, key.clone())) {
                self.index.record(&key, CachedObject::Namespace(Some(Layer::EMPTY)));
            }
        }
    }

    fn add(&mut self, kind: Kind, object: &Value, place: &mut Place, default_namespace: &str) -> Result<(), String> {
        let json = object.to_string();
        let metadata = parse::<Object<'_>>(&json)?.metadata;
        let name = Some(String::from(&metadata.name)).filter(|name| !name.is_empty());
        place.name = name
            .or(object["metadata"]["generateName"].as_str().map(String::from))
            .ok_or("it has no name; add metadata.name")?;
        place.namespace = match (&kind, metadata.namespace.0.as_ref()) {
            (Kind::ClusterConfig, _) if place.name != CLUSTER_DEFAULTS => return Ok(()),
            (Kind::ClusterConfig | Kind::KnativeConfig, _) => "",
            _ if !kind.has_namespace() => "",
            (_, "") => default_namespace,
            (_, namespace) if is_dns_label(namespace) => namespace,
            (_, namespace) => {
                return Err(format!("metadata.namespace is {namespace:?}; use lowercase letters, digits and hyphens"));
            }
        }
        .into();

        let cached = CachedObject::read(&kind, &json)?;
        self.check(&cached, object, place);
        match (&cached, &kind) {
            (CachedObject::ClusterConfig(config), _) => self.check_settings(&config.defaults, place),
            (CachedObject::AutoscalingPolicy(Some(policy)), _) => {
                self.check_settings(&Layer { errors: Vec::new(), ..policy.layer.clone() }, place)
            }
            (_, Kind::Namespace | Kind::Owner(_)) => self.check_settings(&Layer::from_object(&metadata), place),
            _ => {}
        }
        let key = ObjectKey { namespace: place.namespace.clone(), name: place.name.clone() };
        self.index.record(&key, cached);
        if let Some(earlier) = self.places.insert((kind, key), place.clone()) {
            self.objects.add(Severity::Warning, place, [format!("it replaces the one in {}", earlier.file)]);
        }
        Ok(())
    }

    fn check(&mut self, cached: &CachedObject, object: &Value, place: &Place) {
        let mut problems = Vec::new();
        let spec = &object["spec"];
        match cached {
            CachedObject::Recommendation(Some(recommendation)) => {
                problems.extend(recommendation.sizes.clone().err());
                problems.extend(unknown_fields::<RecommendationSpec>(spec, "a Recommendation"));
                self.targets.push((
                    WorkloadId { namespace: place.namespace.clone(), workload: recommendation.workload.clone() },
                    place.clone(),
                ));
            }
            CachedObject::AutoscalingPolicy(Some(policy)) => {
                problems.clone_from(&policy.problems);
                problems.extend(unknown_fields::<AutoscalingPolicySpec>(spec, "an AutoscalingPolicy"));
            }
            CachedObject::RecommendationPolicy(_) | CachedObject::MetricProfile(_) => {
                let (wrong, warnings) = cached.review();
                let unknown = match cached {
                    CachedObject::RecommendationPolicy(_) => {
                        unknown_fields::<RecommendationPolicySpec>(spec, "a RecommendationPolicy")
                    }
                    _ => unknown_fields::<MetricProfileSpec>(spec, "a MetricProfile"),
                };
                problems.extend(wrong.into_iter().chain(unknown));
                self.settings.add(Severity::Warning, place, warnings);
            }
            CachedObject::KnativeConfig(config) => problems.clone_from(&config.problems),
            CachedObject::Owner(_, Some(Owner::Workload(managed))) => {
                let warnings = Layer::misplaced(&managed.workload.template_keys).map(|warning| warning.message);
                self.settings.add(Severity::Warning, place, warnings);
            }
            _ => {}
        }
        self.objects.add(Severity::Error, place, problems);
    }

    /// Checks Knative's annotations. A Revision carries them itself, and an object that makes Revisions carries them on
    /// its template.
    fn check_knative(&mut self, manifest: &Manifest, default_namespace: &str) {
        let object = &manifest.object;
        let kind = controller_kind(&manifest.object);
        if kind.group() != WorkloadKind::Service.group() {
            return;
        }
        let [own, template] = [object, &object["spec"]["template"]].map(|part| {
            parse::<Object<'_>>(&part.to_string()).map(|part| knative::annotations(&part.metadata)).unwrap_or_default()
        });
        let (annotations, misplaced) = if kind.name() == "Revision" { (own, template) } else { (template, own) };
        let place = named_place(manifest, default_namespace);
        let misplaced =
            misplaced.into_iter().map(|(key, _)| format!("{key} is refused there; move it to spec.template.metadata"));
        let problems = knative::problems(&annotations, &self.index.cluster.knative);
        self.objects.add(Severity::Error, &place, problems.into_iter().chain(misplaced));
        self.settings.add(Severity::Warning, &place, knative::unknown_keys(&annotations));
    }

    /// Warns that an object of StormForge's has no effect, and gives the annotations that would have.
    fn check_stormforge(&mut self, manifest: &Manifest, default_namespace: &str) {
        if controller_kind(&manifest.object).group() != stormforge::GROUP {
            return;
        }
        let is_cluster_scoped = manifest.object["kind"] == "ClusterOptimizationConfiguration";
        let place = named_place(manifest, if is_cluster_scoped { "" } else { default_namespace });
        let advice = stormforge::translate(&manifest.object).into_iter().flat_map(advice);
        let unread = "snug does not read StormForge's objects, so it has no effect".to_owned();
        self.objects.add(Severity::Warning, &place, [unread].into_iter().chain(advice));
    }

    fn check_settings(&mut self, layer: &Layer, place: &Place) {
        let own_name = format!("{} {}, ", place.kind, place.name);
        self.settings.add(Severity::Error, place, layer.problems().map(|problem| problem.replace(&own_name, "")));
        self.settings.add(Severity::Warning, place, layer.warnings.iter().map(|warning| warning.message.clone()));
    }
}

fn place_of(Manifest { file, object }: &Manifest) -> Place {
    Place { file: file.clone(), kind: type_of(object).1.into(), namespace: String::new(), name: String::new() }
}

fn named_place(manifest: &Manifest, default_namespace: &str) -> Place {
    let [name, namespace] = ["name", "namespace"].map(|key| manifests::text(&manifest.object["metadata"][key]));
    Place {
        name: name.unwrap_or_default(),
        namespace: namespace.unwrap_or(default_namespace.into()),
        ..place_of(manifest)
    }
}

/// Gives the annotations to write, and says which of them snug would refuse or ignore.
fn advice(stormforge::Translation { subject, settings, left_out }: stormforge::Translation) -> Vec<String> {
    let annotations: Vec<_> = settings.into_iter().map(|(key, value)| (format!("{PREFIX}{key}"), value)).collect();
    let layer = Layer::read(annotations.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let written: Vec<_> = annotations.iter().map(|(key, value)| format!("{key}: {value:?}")).collect();
    let hints = [
        (!written.is_empty()).then(|| format!("annotate {subject} with {{{}}}", written.join(", "))),
        (!left_out.is_empty()).then(|| format!("snug has no setting for {}", left_out.join(", "))),
    ];
    let ignored = layer.warnings.iter().map(|warning| warning.message.clone());
    hints.into_iter().flatten().chain(layer.problems()).chain(ignored).collect()
}

/// Returns an object's apiVersion and kind.
fn type_of(object: &Value) -> (&str, &str) {
    (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

fn controller_kind(object: &Value) -> WorkloadKind {
    let (version, name) = type_of(object);
    WorkloadKind::named(version, name)
}

/// Returns `None` for the many kinds that have no bearing on size, unless another object names them as a custom
/// workload kind.
fn kind_of(object: &Value) -> Result<Option<Kind>, String> {
    let (version, name) = type_of(object);
    let group = group_of(version);
    let Some(kind) = Kind::all().find(|kind| kind.name().eq_ignore_ascii_case(name)) else {
        let wrong = format!(
            "snug.dev has no kind {name:?}; write Recommendation, AutoscalingPolicy, RecommendationPolicy or MetricProfile"
        );
        return if group == "snug.dev" && name != "UsageHistory" { Err(wrong) } else { Ok(None) };
    };
    let right_name = kind.name();
    let right_version = kind.api_version();
    let same_group = group == group_of(right_version);
    let has_versions = kind.is_optional() || matches!(kind, Kind::Scaler(_));
    if (name, version) == (right_name, right_version) || (same_group && has_versions) {
        let is_knative_config = kind == Kind::ClusterConfig && object["metadata"]["name"] == knative::CONFIG_MAP;
        return Ok(Some(if is_knative_config { Kind::KnativeConfig } else { kind }));
    }
    // Other projects reuse these names in groups of their own, which always have a dot.
    let is_another_project = group.contains('.') && !same_group && group != "evpa.cloudpilot.ai";
    if is_another_project || kind == Kind::Owner(WorkloadKind::Service) {
        return Ok(None);
    }
    Err(format!("there is no {name:?} in apiVersion {version:?}; write {right_name} and {right_version}"))
}

fn unknown_fields<Spec: DeserializeOwned>(spec: &Value, kind: &str) -> Vec<String> {
    let paths = manifests::unknown_fields::<Spec>(spec).into_iter();
    paths.map(|path| format!("spec.{path} is not a field of {kind}; check its spelling, or remove it")).collect()
}
