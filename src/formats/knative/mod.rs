//! What Knative Serving puts on its objects, and how a Service's annotations make it scale.

mod config;
mod rules;

pub use self::config::{CONFIG_MAP, Config, Scaling};
pub use self::rules::{problems, unknown_keys};
pub use super::kubernetes::knative::{QUEUE_PROXY, annotations, service_of};
