//! The edge that talks to the API server: watches, the store that they fill, Events and the Lease.

pub mod custom_kinds;
pub mod discovery;
pub mod events;
#[cfg(test)]
pub mod fake_api;
pub mod lease;
pub mod probe;
pub mod proxy;
pub mod raw;
pub mod store;
pub mod watch;
#[cfg(test)]
mod watch_tests;

use std::time::Duration;

use kube::api::{PatchParams, PostParams};

use crate::api::keys::MANAGER;

/// The longest that a call other than a watch may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct CallError {
    action: &'static str,
    cause: String,
    /// The HTTP status, if the API server answered.
    pub code: Option<u16>,
    /// The API server's names for the causes of the failure, such as `DisruptionBudget`.
    pub causes: Vec<String>,
}

impl CallError {
    /// Whether the object changed or went away first, which a watch is about to report.
    pub fn is_race(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }

    /// Whether validation, admission or RBAC turned the call down.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 422))
    }

    /// Whether RBAC turned the call down, rather than a quota or an admission policy.
    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403) && self.cause.contains("is forbidden: User ")
    }

    #[cfg(test)]
    pub fn answered(action: &'static str, code: u16, cause: &str) -> Self {
        Self { action, cause: cause.into(), code: Some(code), causes: Vec::new() }
    }

    pub fn action(&self) -> &str {
        self.action
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }
}

/// Makes one API call, with a deadline and an error that names the step.
pub async fn call<T>(action: &'static str, request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let mut causes = Vec::new();
    let (cause, code) = match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(response)) => return Ok(response),
        Ok(Err(kube::Error::Api(status))) => {
            causes.extend(status.details.into_iter().flat_map(|details| details.causes).map(|cause| cause.reason));
            (status.message, Some(status.code))
        }
        Ok(Err(error)) => (root_cause(&error), None),
        Err(_) => (format!("the API server did not answer within {CALL_TIMEOUT:?}"), None),
    };
    Err(CallError { action, cause, code, causes })
}

/// Returns the innermost error's message, because kube wraps a refused connection in several layers that say little.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let layers: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    let cause = layers.last().cloned().unwrap_or_default();
    if layers.iter().any(|layer| layer.starts_with("tunnel error") || layer.starts_with("SOCKS error")) {
        return format!(
            "the proxy gave no way through ({cause}); check HTTPS_PROXY or proxy-url, or add the server to NO_PROXY"
        );
    }
    cause
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}
