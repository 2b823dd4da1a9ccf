//! Who is running the command.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::OnceCell;

use crate::cluster::call;

/// The longest name that a Sizing takes.
const MAX_NAME_CHARACTERS: usize = 253;

/// Asks the API server who the user is. A process has one user, so it asks until it has had one answer.
pub async fn whoami(client: &Client) -> Option<String> {
    static USER: OnceCell<String> = OnceCell::const_new();
    let ask = async || {
        let api = Api::all(client.clone());
        let review = call("ask who you are", api.create(&PostParams::default(), &SelfSubjectReview::default())).await;
        let name = review.ok().and_then(|review| review.status?.user_info?.username);
        name.map(|name| name.chars().take(MAX_NAME_CHARACTERS).collect()).ok_or(())
    };
    USER.get_or_try_init(ask).await.ok().cloned()
}
