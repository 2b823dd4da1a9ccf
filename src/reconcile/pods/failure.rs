//! Reads why a resize failed, from the API server's words or the kubelet's, into the record that is kept on the Pod.

use jiff::{SignedDuration, Timestamp};
use strum::VariantArray;

use crate::api::pod_records::{Failure, FailureKind};
use crate::model::running::Progress;
use crate::model::time::later_by;
use crate::sizing::obstacle::{Obstacle, ObstacleKind};

/// Quota and admission rules change more often than nodes and Pods do, so their refusals are tried again sooner.
const RULE_RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(2);
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(30);

/// A fragment of a refusal's message or one of its causes, and what it means.
const REFUSALS: [(&str, ObstacleKind); 17] = [
    ("NodeCapacity", ObstacleKind::NoRoomOnNode),
    ("UnsupportedPlatform", ObstacleKind::PodNotResizable),
    ("QOS Class may not change", ObstacleKind::QosChange),
    ("requests cannot be removed", ObstacleKind::RequestRemoval),
    ("limits cannot be removed", ObstacleKind::LimitRemoval),
    ("memory limits cannot be added", ObstacleKind::MemoryLimitAddition),
    ("cannot be decreased", ObstacleKind::MemoryLimitDecrease),
    ("pod-level resources", ObstacleKind::PodNotResizable),
    ("static pods cannot", ObstacleKind::PodNotResizable),
    ("windows pods cannot", ObstacleKind::PodNotResizable),
    ("node without support for resize", ObstacleKind::PodNotResizable),
    ("pod update requires features", ObstacleKind::PodNotResizable),
    ("init containers are immutable", ObstacleKind::PodNotResizable),
    ("exceeded quota", ObstacleKind::QuotaExceeded),
    ("usage per", ObstacleKind::LimitRange),
    ("limit to request ratio", ObstacleKind::LimitRange),
    ("could not find the requested resource", ObstacleKind::ClusterCannotResize),
];

/// Reads the API server's answer to a resize. A conflict or a missing Pod is no refusal.
pub fn from_refusal(status: u16, message: &str, causes: &[String], now: Timestamp) -> Option<Failure> {
    let was_said = |fragment: &str| message.contains(fragment) || causes.iter().any(|cause| cause == fragment);
    let obstacle = REFUSALS.iter().find(|(fragment, _)| was_said(fragment)).map(|&(_, obstacle)| obstacle);
    let is_refusal =
        matches!(status, 400 | 403 | 422) || (status == 404 && obstacle == Some(ObstacleKind::ClusterCannotResize));
    let message = format!("the API server refused the resize: {message}");
    is_refusal.then(|| record(FailureKind::Refused, obstacle, message, now))
}

/// Reads what the kubelet says of a resize as if that were its last word.
pub fn from_progress(progress: &Progress, now: Timestamp) -> Failure {
    use FailureKind::{NoRoom, NotApplied};
    let (kind, obstacle, message) = match progress {
        Progress::Infeasible(why) => (NoRoom, None, format!("the resize is infeasible on its node: {why}")),
        Progress::Deferred(why) => (NoRoom, None, format!("the resize is deferred until its node has room: {why}")),
        Progress::Error(why) => {
            let obstacle = why.contains("below current usage").then_some(ObstacleKind::MemoryInUse);
            (NotApplied, obstacle, format!("the runtime cannot apply the resize: {why}"))
        }
        _ => (NotApplied, None, "the Pod's status does not show the resize".into()),
    };
    record(kind, obstacle, message, now)
}

fn record(kind: FailureKind, obstacle: Option<ObstacleKind>, message: String, now: Timestamp) -> Failure {
    let is_by_a_rule = kind == FailureKind::Refused
        && matches!(obstacle, None | Some(ObstacleKind::QuotaExceeded | ObstacleKind::LimitRange));
    let retry_at = later_by(now, if is_by_a_rule { RULE_RETRY_INTERVAL } else { RETRY_INTERVAL });
    Failure { kind, reason: obstacle.map(|obstacle| obstacle.code().to_string()), message, retry_at }
}

/// Decodes the obstacle that a Pod's record names.
pub fn obstacle(failure: &Failure) -> Obstacle {
    let is_named = |kind: &&ObstacleKind| failure.reason.as_deref() == Some(kind.code().into());
    let by_kind = match failure.kind {
        FailureKind::Refused => ObstacleKind::Refused,
        FailureKind::NoRoom => ObstacleKind::NoRoomOnNode,
        FailureKind::NotApplied => ObstacleKind::NotApplied,
    };
    ObstacleKind::VARIANTS.iter().find(is_named).unwrap_or(&by_kind).because(&failure.message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::NOW;
    use crate::model::reason::Code::*;

    #[test]
    fn the_api_servers_refusals_are_told_apart() {
        let cases = [
            (
                422,
                "spec: Invalid value: \"Burstable\": Pod QOS Class may not change as a result of resizing",
                "",
                Some(QoSChangeForbidden),
            ),
            (422, "Forbidden: resource limits cannot be removed", "", Some(ResourceLimitsRemoveForbidden)),
            (422, "Forbidden: resource requests cannot be removed", "", Some(ResourceRequestsRemoveForbidden)),
            (422, "Forbidden: memory limits cannot be added unless", "", Some(MemoryLimitsAddForbidden)),
            (
                422,
                "Forbidden: memory limits cannot be decreased unless",
                "",
                Some(ResourceMemoryLimitCannotBeDecreased),
            ),
            (403, "pods \"p\" is forbidden", "NodeCapacity", Some(PodResizePending)),
            (403, "pods \"p\" is forbidden", "UnsupportedPlatform", Some(PodNotResizable)),
            (403, "pod update requires features X", "", Some(PodNotResizable)),
            (403, "exceeded quota: q", "", Some(QuotaHeadroom)),
            (403, "maximum cpu usage per Container is 1", "", Some(LimitRange)),
            (403, "denied by a policy", "", Some(ResizeRefused)),
            (404, "the server could not find the requested resource", "", Some(ResizeUnsupported)),
            (404, "pods \"p\" not found", "", None),
            (409, "the object has been modified", "", None),
            (500, "exceeded quota", "", None),
        ];
        for (status, message, cause, code) in cases {
            let failure = from_refusal(status, message, &[cause.into()], NOW);
            assert_eq!(failure.map(|failure| obstacle(&failure).kind.code()), code, "{message}");
        }
    }
}
