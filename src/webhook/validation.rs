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
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
}

pub fn review(body: &[u8], store: &Store) -> Result<Vec<u8>, BadReview> {
    let Review { request: Request { uid, object, old_object } } =
        serde_json::from_slice(body).map_err(|error| BadReview::Malformed(error.to_string()))?;
    let (problems, warnings) = if object.is_null() {
        let name =
            old_object["metadata"]["name"].as_str().filter(|_| old_object["kind"] == Kind::RecommendationPolicy.name());
        let user = name.and_then(|name| user_of(&store.index_at_once(), name, Timestamp::now()));
        (Vec::from_iter(user.map(|user| format!("it is in use by {user}; name another there first"))), Vec::new())
    } else {
        // One that got in while snug was down can still be labelled.
        let kind =
            Kind::all().find(|kind| object["kind"] == kind.name()).filter(|_| object["spec"] != old_object["spec"]);
        kind.and_then(|kind| CachedObject::read(&kind, &object.to_string()).ok())
            .map(|cached| cached.review())
            .unwrap_or_default()
    };
    let mut response = json!({"uid": uid, "allowed": problems.is_empty(), "warnings": warnings});
    if !problems.is_empty() {
        response["status"] = json!({"code": if object.is_null() { 403 } else { 422 }, "message": problems.join(". ")});
    }
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string().into())
}
