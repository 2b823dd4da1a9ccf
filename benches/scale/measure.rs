//! Reads what a process has used from `/proc`, and times the lists that snug cannot help waiting for.

use std::time::{Duration, Instant};

use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::support::api::{CLUSTER, send};

/// Adds up user and system time over all threads. Linux counts it in hundredths of a second.
pub fn cpu_time(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks: u64 =
        stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    Duration::from_millis(ticks * 10)
}

pub fn peak_memory(pid: u32) -> String {
    format!("Peak memory: {} MiB, of which {} is mapped code", mebibytes(pid, "VmHWM:"), mebibytes(pid, "RssFile:"))
}

pub fn resident_mebibytes(pid: u32) -> u64 {
    mebibytes(pid, "VmRSS:")
}

fn mebibytes(pid: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

/// Times lists of the webhook's kinds and of `more`, side by side and in pages, without parsing the objects.
pub fn time_lists(more: &[&str]) -> Duration {
    #[derive(Deserialize)]
    struct Page {
        metadata: ListMeta,
    }
    let list = |kind: &str| {
        let mut token = Some(String::new());
        while let Some(from) = token {
            let path = format!("{}?limit=500&continue={from}", CLUSTER.path(kind, ""));
            let page: Page =
                serde_json::from_str(&send("GET", &path, "application/json", &Value::Null).unwrap()).unwrap();
            token = page.metadata.continue_.filter(|token| !token.is_empty());
        }
    };
    let kinds =
        ["Namespace", "Node", "LimitRange", "ResourceQuota", "Deployment", "ReplicaSet", "Recommendation", "Sizing"];
    let began = Instant::now();
    std::thread::scope(|threads| kinds.iter().chain(more).for_each(|kind| _ = threads.spawn(|| list(kind))));
    began.elapsed()
}
