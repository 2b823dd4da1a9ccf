//! The validating webhook: refuses a policy or a profile for what its schema cannot tell, such as a bad cron, and
//! refuses to delete a RecommendationPolicy that is in use.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::review::BadReview;
use crate::cluster::store::Store;
use crate::index::{CachedObject, Kind};
use crate::recommend::assignment::user_of;

#[derive(Deserialize)]
struct ValidationReview {
    request: ValidationRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ValidationRequest {
    uid: String,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
}

pub fn review(body: &[u8], store: &Store) -> Result<Vec<u8>, BadReview> {
    let ValidationReview { request: ValidationRequest { uid, object, old_object } } =
        serde_json::from_slice(body).map_err(|error| BadReview::Malformed(error.to_string()))?;
    let is_deletion = object.is_null();
    let (problems, warnings) = if is_deletion {
        (Vec::from_iter(check_deletion(&old_object, store)), Vec::new())
    } else {
        check_spec(&object, &old_object)
    };
    let mut response = json!({"uid": uid, "allowed": problems.is_empty(), "warnings": warnings});
    if !problems.is_empty() {
        response["status"] = json!({"code": if is_deletion { 403 } else { 422 }, "message": problems.join(". ")});
    }
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string().into())
}

/// Returns why an object may not be deleted.
fn check_deletion(object: &Value, store: &Store) -> Option<String> {
    if object["kind"] != Kind::RecommendationPolicy.name() {
        return None;
    }
    let name = object["metadata"]["name"].as_str()?;
    let user = user_of(&store.index_at_once(), name, Timestamp::now())?;
    Some(format!("this RecommendationPolicy is in use by {user}; name another there first"))
}

/// Returns the problems and the warnings of a new or changed spec.
fn check_spec(object: &Value, old_object: &Value) -> (Vec<String>, Vec<String>) {
    // An unchanged spec passes, so that an invalid object that got in while snug was down can still be labelled.
    if object["spec"] == old_object["spec"] {
        return Default::default();
    }
    let kind = Kind::all().find(|kind| object["kind"] == kind.name());
    let cached = kind.and_then(|kind| CachedObject::read(&kind, &object.to_string()).ok());
    cached.map(|cached| cached.review()).unwrap_or_default()
}
