//! Asks a Kruize server for its latest recommendations.

use serde_json::Value;

use super::endpoint::Endpoint;
use crate::formats::kruize::experiments;
use crate::formats::kruize::recommendations::{KruizeRecommendation, read_recommendations};

/// Lists the recommendations of local and of remote monitoring, which Kruize serves apart. A server that has only one
/// sort may refuse to list the other.
pub async fn recommendations(server: &Endpoint) -> Result<Vec<KruizeRecommendation>, String> {
    let cannot = |problem| format!("cannot read Kruize at {}: {problem}", server.address);
    let (local, remote) = tokio::try_join!(list(server, ""), list(server, "&rm=true")).map_err(cannot)?;
    match (local, remote) {
        (None, None) => Err(cannot("it refuses to list recommendations; check the URL".into())),
        (local, remote) => Ok(local.into_iter().chain(remote).flatten().collect()),
    }
}

/// Returns `None` if the server refuses this list.
async fn list(server: &Endpoint, query: &str) -> Result<Option<Vec<KruizeRecommendation>>, String> {
    let path = format!("/listRecommendations?latest=true{query}");
    match server.request(&path, None).await.map_err(|error| error.to_string())? {
        (200, body) => {
            let entries: Vec<Value> =
                serde_json::from_slice(&body).map_err(|_| "its answer is no list of experiments")?;
            Ok(Some(entries.iter().flat_map(experiments).flat_map(read_recommendations).flatten().collect()))
        }
        (400 | 404, _) => Ok(None),
        (status, _) => Err(format!("it answered {status}")),
    }
}
