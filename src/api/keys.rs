//! Label, annotation and ConfigMap names.

/// The namespace label that opts in, with the value `true`.
pub const ENABLED_LABEL: &str = "snug.dev/enabled";

/// Namespaces that snug never touches, even when labelled, because the cluster must be able to start without snug.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-node-lease", "kube-public", "kube-system"];

/// The namespace in which snug itself runs, unless it is configured otherwise.
pub const DEFAULT_NAMESPACE: &str = "snug-system";

pub const PREFIX: &str = "snug.dev/";

/// Every prefix that settings are read under, weakest first.
pub const SETTING_PREFIXES: [&str; 3] = ["evpa.cloudpilot.ai/", "live.stormforge.io/", PREFIX];

/// The label on the dry-run Pod that tests whether the webhook works. The webhook answers with an annotation of the
/// same key.
pub const PROBE: &str = "snug.dev/probe";

/// The name of the webhook configurations, and of the Service in front of the webhook.
pub const WEBHOOK: &str = "snug";

/// The names of the Leases, and of the Deployments that hold them when the roles are split.
pub const APPLIER: &str = "snug-applier";
pub const RECOMMENDER: &str = "snug-recommender";

/// The field manager, and the controller named in Events.
pub const MANAGER: &str = "snug";

/// The annotation on `cluster-defaults` that records when `enableNewWorkloadsProactiveUpdate` was turned on.
pub const NEW_WORKLOADS_SINCE: &str = "snug.dev/new-workloads-since";

/// The ConfigMap in snug's namespace that `snug off` makes and `snug on` deletes.
pub const SWITCH: &str = "snug-off";

/// The ConfigMap in snug's namespace, and its two keys.
pub const CLUSTER_DEFAULTS: &str = "cluster-defaults";
pub const DEFAULTS_KEY: &str = "cluster-defaults.yaml";
pub const SETTINGS_KEY: &str = "settings.yaml";
