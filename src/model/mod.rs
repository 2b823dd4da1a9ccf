//! The vocabulary: exact units, Pods, workloads and what constrains them.
//!
//! Each type keeps only what sizing needs, because the store holds one per cluster object.

pub mod ceiling;
pub mod constraints;
pub mod container_status;
pub mod event;
pub mod figures;
pub mod group;
pub mod guard_signals;
pub mod heap;
pub mod history;
pub mod intervals;
mod kind;
pub mod launch;
pub mod limit_policy;
pub mod limit_range;
pub mod limited_container;
pub mod memory_growth;
pub mod peers;
pub mod placement;
pub mod pod;
pub mod pod_names;
pub mod probes;
pub mod quantity;
pub mod quiet_nodes;
pub mod quota;
pub mod reason;
pub mod resize_support;
pub mod resources;
pub mod running;
pub mod scaler;
pub mod selector;
pub mod small_map;
pub mod start;
pub mod throttling;
pub mod time;
pub mod tunable;
pub mod updates;
pub mod usage;
pub mod workload;

/// Whether Kubernetes would take the text as the name of a namespace or a container.
pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Whether the text could name an object, and so is safe in a URL.
pub fn is_object_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Whether Kubernetes would take the text as a label's value, or as the name in its key. It is not empty.
pub fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && text.ends_with(char::is_alphanumeric) && is_object_name(&text.replace('_', "-"))
}

/// Drops the oldest of `all` until each class has at most `most`, so that one class cannot push another out.
pub fn keep_last_of_each<T>(all: &mut Vec<T>, most: usize, is_first_class: impl Fn(&T) -> bool) {
    let mut left = [false, true].map(|class| all.iter().filter(|one| is_first_class(one) == class).count());
    all.retain(|one| {
        let left = &mut left[usize::from(is_first_class(one))];
        *left -= 1;
        *left < most
    });
}
