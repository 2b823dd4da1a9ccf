//! The PromQL that snug sends: profiles' queries for usage, and the guard's queries about one workload.

mod built_in;
pub mod costs;
mod grouping;
mod guard;
mod placeholders;
mod profile;
pub mod scrape;
mod variable;

pub use self::built_in::CLUSTER_LABELS;
pub use self::guard::{HEAVY_THROTTLING, about_workload, check_placeholders};
pub use self::profile::{BUILT_IN, Profile, Queries, Scope};
pub use self::variable::Variable;

pub use self::placeholders::{describe_pods, pod_label};
