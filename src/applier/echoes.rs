//! Finds the resize Events that repeat, for another Pod of the workload, a change that was reported in the last minute.
//! Such Events are only logged, since each would be a write to etcd.

use std::time::Duration;

use moka::future::Cache;

use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::workload::OwnerRef;

const ECHO_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_REMEMBERED: u64 = 4096;

/// The first Pod of each change, by the workload's UID, the reason and the change.
pub struct Echoes(Cache<[String; 3], String>);

impl Echoes {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(MAX_REMEMBERED).time_to_live(ECHO_TIMEOUT).build())
    }

    pub async fn is_echo(&self, workload: &OwnerRef, Event { reason, message, .. }: &Event) -> bool {
        let (Ok(Code::Resizing | Code::Resized), Some((pod, change))) = (reason.parse(), message.split_once(": "))
        else {
            return false;
        };
        let key = [workload.uid.clone(), reason.clone(), change.to_owned()];
        self.0.get_with(key, async { pod.to_owned() }).await != pod
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::deployment_id;

    #[tokio::test]
    async fn only_the_same_resize_of_another_pod_of_the_workload_is_an_echo() {
        let echoes = Echoes::new();
        for (uid, code, message, expected) in [
            ("web", Code::Resizing, "Pod a: 1 to 2", false),
            ("web", Code::Resizing, "Pod b: 1 to 2", true),
            ("web", Code::Resizing, "Pod a: 1 to 2", false),
            ("web", Code::Resizing, "Pod c: 3 to 2", false),
            ("web", Code::Resized, "Pod b: 1 to 2", false),
            ("api", Code::Resizing, "Pod d: 1 to 2", false),
            ("web", Code::ResizeRefused, "Pod a: no", false),
            ("web", Code::ResizeRefused, "Pod b: no", false),
        ] {
            let workload = OwnerRef { reference: deployment_id(uid).workload, uid: uid.into() };
            assert_eq!(echoes.is_echo(&workload, &Event::normal(code.because(message))).await, expected, "{message}");
        }
    }
}
