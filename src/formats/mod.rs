//! Other systems' data, read into the model.

pub mod cron;
pub mod duration;
pub mod jvm;
pub mod knative;
pub mod krr;
pub mod kruize;
pub mod kubernetes;
pub mod manifests;
pub mod prometheus;
pub mod promql;
pub mod stormforge;
pub mod usage_csv;
pub mod yaml_source;
