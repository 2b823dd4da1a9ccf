//! The AdmissionReview wire format.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Metadata, Text, parse};
use crate::model::reason::Reason;

/// The largest body, which fits two objects at the API server's limit of 3 MiB and the review around them.
pub const MAX_BYTES: usize = 7 << 20;
const MAX_DEPTH: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum BadReview {
    #[error("the body is not an AdmissionReview request: {0}")]
    Malformed(String),
    #[error("the body is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

pub struct MutationRequest<'a> {
    pub uid: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub dry_run: bool,
    /// The Pod, or why it cannot be read. It is `Ok(None)` for any request but the creation of a Pod.
    pub pod: Result<Option<PodView<'a>>, String>,
}

#[derive(Deserialize)]
pub struct PodView<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    pub spec: PodSpec<'a>,
}

#[derive(Deserialize)]
struct IncomingReview<'a, Object> {
    #[serde(borrow)]
    request: WireRequest<'a, Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireRequest<'a, Object> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(default)]
    namespace: Text<'a>,
    #[serde(default)]
    operation: Text<'a>,
    #[serde(default)]
    kind: GroupKind<'a>,
    #[serde(default)]
    sub_resource: Text<'a>,
    dry_run: Option<bool>,
    object: Option<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind<'a> {
    #[serde(borrow)]
    group: Text<'a>,
    kind: Text<'a>,
}

impl<'a, Object> WireRequest<'a, Object> {
    fn into_request(self, read: impl FnOnce(Object) -> Result<PodView<'a>, String>) -> MutationRequest<'a> {
        let what = [&self.operation, &self.kind.group, &self.kind.kind, &self.sub_resource].map(|text| text.0.as_ref());
        let pod = match what {
            ["CREATE", "", "Pod", ""] => self.object.ok_or("the review has no object".into()).and_then(read).map(Some),
            _ => Ok(None),
        };
        MutationRequest { uid: self.uid, namespace: self.namespace.0, dry_run: self.dry_run == Some(true), pod }
    }
}

/// Reads a review. A valid one is parsed once. Only after a failure is it parsed again, to find out whether the Pod or
/// the review is at fault.
pub fn read(body: &[u8]) -> Result<MutationRequest<'_>, BadReview> {
    let text = str::from_utf8(body).map_err(|error| BadReview::Malformed(error.to_string()))?;
    if is_too_deep(body) {
        return Err(BadReview::TooDeep);
    }
    if let Ok(IncomingReview { request }) = serde_json::from_str::<IncomingReview<'_, PodView<'_>>>(text) {
        return Ok(request.into_request(Ok));
    }
    let IncomingReview { request } = parse::<IncomingReview<'_, &RawValue>>(text).map_err(BadReview::Malformed)?;
    Ok(request.into_request(|object| parse(object.get())))
}

/// Checks the depth of nesting, which the parser does not limit in the unknown fields that it skips.
fn is_too_deep(json: &[u8]) -> bool {
    // Counting the brackets in `u8` vectorises, and nearly every review has too few of them to be too deep.
    let count = |chunk: &[u8]| usize::from(chunk.iter().map(|byte| u8::from(matches!(byte, b'{' | b'['))).sum::<u8>());
    if json.chunks(128).map(count).sum::<usize>() <= MAX_DEPTH {
        return false;
    }
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut escaped = false;
    json.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    })
}

pub struct MutationResponse<'a> {
    pub uid: &'a str,
    pub patch: Option<json_patch::Patch>,
    pub reasons: &'a [Reason],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutgoingReview<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: WireResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<AuditAnnotations>,
}

#[derive(Serialize)]
struct AuditAnnotations {
    reasons: String,
}

impl MutationResponse<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let patch = self
            .patch
            .as_ref()
            .and_then(|patch| serde_json::to_vec(patch).ok())
            .map(|json| BASE64_STANDARD.encode(json));
        let reasons: Vec<String> = self.reasons.iter().map(Reason::to_string).collect();
        let response = WireResponse {
            uid: self.uid,
            allowed: true,
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch,
            audit_annotations: (!reasons.is_empty()).then(|| AuditAnnotations { reasons: reasons.join(". ") }),
        };
        // Strings and booleans always serialize.
        serde_json::to_vec(&OutgoingReview { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(operation: &str, object: &str) -> String {
        format!(
            r#"{{"request": {{"uid": "u", "operation": "{operation}", "kind": {{"kind": "Pod"}}, "object": {object}}}}}"#
        )
    }

    const POD: &str = r#"{"metadata": {}, "spec": {"containers": [{"name": "a"}]}}"#;

    #[test]
    fn what_is_no_review_is_refused() {
        for body in [
            &b""[..],
            b"[]",
            b"{}",
            b"{\"request\": {}}",
            b"{\"request\": {\"uid\": 1}}",
            b"\xff",
            b"{\"request\": {\"uid\"",
        ] {
            assert!(matches!(read(body), Err(BadReview::Malformed(_))), "{}", String::from_utf8_lossy(body));
        }
    }

    #[test]
    fn depth_is_limited_and_brackets_in_strings_do_not_count() {
        let nested = |depth: usize| review("CREATE", &format!("{}{}", "[".repeat(depth), "]".repeat(depth)));
        assert!(read(nested(510).as_bytes()).is_ok());
        assert!(matches!(read(nested(511).as_bytes()), Err(BadReview::TooDeep)));
        assert!(read(review("CREATE", &format!(r#""\"{}""#, "[".repeat(9000))).as_bytes()).is_ok());
    }

    #[test]
    fn an_unreadable_pod_is_still_a_review_to_answer() {
        let body = review("CREATE", &POD.replace(r#""a""#, r#""a", "resources": {"limits": {"cpu": "100E"}}"#));
        let request = read(body.as_bytes()).unwrap();
        assert_eq!(request.uid, "u");
        assert!(
            request.pod.is_err_and(|problem| problem.starts_with("spec.containers[0].resources.limits.cpu: \"100E\""))
        );
    }

    #[test]
    fn only_a_creation_has_a_pod_to_size() {
        assert!(matches!(read(review("CREATE", POD).as_bytes()).unwrap().pod, Ok(Some(_))));
        assert!(matches!(read(review("UPDATE", POD).as_bytes()).unwrap().pod, Ok(None)));
        assert!(matches!(read(review("DELETE", "null").as_bytes()).unwrap().pod, Ok(None)));
    }
}
