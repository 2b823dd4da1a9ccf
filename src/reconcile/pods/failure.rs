//! What a resize that failed means, in the API server's words or the kubelet's.

use jiff::{SignedDuration, Timestamp};

use crate::api::pod_records::{Failure, FailureKind};
use crate::model::reason::{Code, Reason};
use crate::model::running::Progress;
use crate::model::time::later_by;

/// A fragment of a refusal's message or one of its causes, and what it means.
const REFUSALS: [(&str, Code); 17] = [
    ("NodeCapacity", Code::PodResizePending),
    ("UnsupportedPlatform", Code::PodNotResizable),
    ("QOS Class may not change", Code::QoSChangeForbidden),
    ("requests cannot be removed", Code::ResourceRequestsRemoveForbidden),
    ("limits cannot be removed", Code::ResourceLimitsRemoveForbidden),
    ("memory limits cannot be added", Code::MemoryLimitsAddForbidden),
    ("cannot be decreased", Code::ResourceMemoryLimitCannotBeDecreased),
    ("pod-level resources", Code::PodNotResizable),
    ("static pods cannot", Code::PodNotResizable),
    ("windows pods cannot", Code::PodNotResizable),
    ("node without support for resize", Code::PodNotResizable),
    ("pod update requires features", Code::PodNotResizable),
    ("init containers are immutable", Code::PodNotResizable),
    ("exceeded quota", Code::QuotaHeadroom),
    ("usage per", Code::LimitRange),
    ("limit to request ratio", Code::LimitRange),
    ("could not find the requested resource", Code::ResizeUnsupported),
];

impl Failure {
    /// Nothing if the answer is no refusal, such as a conflict or a missing Pod.
    pub fn of_refusal(status: u16, message: &str, causes: &[String], now: Timestamp) -> Option<Self> {
        let said = |fragment: &str| message.contains(fragment) || causes.iter().any(|cause| cause == fragment);
        let code = REFUSALS.iter().find(|(fragment, _)| said(fragment)).map(|(_, code)| *code);
        let is_refusal = matches!(status, 400 | 403 | 422) || (status == 404 && code == Some(Code::ResizeUnsupported));
        is_refusal.then(|| {
            Self::new(FailureKind::Refused, code, format!("the API server refused the resize: {message}"), now)
        })
    }

    /// What it would mean if the kubelet's word were its last.
    pub fn of_progress(progress: &Progress, now: Timestamp) -> Self {
        use FailureKind::{NoRoom, NotApplied};
        let (kind, code, message) = match progress {
            Progress::Infeasible(why) => (NoRoom, None, format!("the resize is infeasible on its node: {why}")),
            Progress::Deferred(why) => (NoRoom, None, format!("the resize is deferred until its node has room: {why}")),
            Progress::Error(why) => {
                let code = why.contains("below current usage").then_some(Code::MemoryInUse);
                (NotApplied, code, format!("the runtime cannot apply the resize: {why}"))
            }
            _ => (NotApplied, None, "its status does not show the resize".into()),
        };
        Self::new(kind, code, message, now)
    }

    fn new(kind: FailureKind, code: Option<Code>, message: String, now: Timestamp) -> Self {
        // Quota and admission rules change more often than nodes and Pods do.
        let passing = kind == FailureKind::Refused
            && code.is_none_or(|code| [Code::QuotaHeadroom, Code::LimitRange].contains(&code));
        let retry_at = later_by(now, SignedDuration::from_mins(if passing { 2 } else { 30 }));
        Self { kind, reason: code.map(|code| code.to_string()), message, retry_at }
    }

    pub fn reason(&self) -> Reason {
        let by_kind = match self.kind {
            FailureKind::Refused => Code::ResizeRefused,
            FailureKind::NoRoom => Code::PodResizePending,
            FailureKind::NotApplied => Code::ResizeFailed,
        };
        self.reason.as_ref().and_then(|name| name.parse().ok()).unwrap_or(by_kind).because(&self.message)
    }

    pub fn is_about_memory(&self) -> bool {
        [Code::MemoryInUse, Code::MemoryLimitsAddForbidden, Code::ResourceMemoryLimitCannotBeDecreased]
            .contains(&self.reason().code)
    }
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
            let failure = Failure::of_refusal(status, message, &[cause.into()], NOW);
            assert_eq!(failure.map(|failure| failure.reason().code), code, "{message}");
        }
    }
}
