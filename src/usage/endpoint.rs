//! An HTTP server that the operator has named. Redirects are not followed, so credentials go nowhere else.

use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue, Request, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

use crate::cluster::{proxy, root_cause};
use crate::formats::kubernetes::query_services::QueryService;
use crate::formats::prometheus::QueryError;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Access {
    pub credentials: Credentials,
    /// The certificate authorities to trust, in DER. `None` means the system's.
    pub authorities: Option<Vec<Vec<u8>>>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

/// Files are read at each request, because Secrets rotate.
#[derive(Default)]
pub enum Credentials {
    #[default]
    None,
    TokenFile(PathBuf),
    PasswordFile(String, PathBuf),
    /// Holds `USER:PASSWORD` from the URL.
    Inline(String),
}

pub struct Endpoint {
    /// The server's URL without credentials, which makes it safe to show.
    pub address: String,
    client: Client,
    credentials: Credentials,
    /// The path under which the API server relays to a Service. It is empty for a server that is reached directly.
    relay: String,
}

impl Endpoint {
    /// Checks the URL and builds a client for it. An error does not repeat the URL, which may hold a password.
    pub fn new(url: &str, Access { mut credentials, authorities, headers }: Access) -> Result<Self, String> {
        const FIX: &str = "write it like https://HOST:PORT, with a path if it needs one";
        let uri: Uri = url.trim().parse().map_err(|_| FIX)?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (uri.scheme_str(), uri.authority(), uri.query())
        else {
            return Err(FIX.into());
        };
        let mut host = authority.as_str();
        if let Some((user, rest)) = host.rsplit_once('@') {
            if !matches!(credentials, Credentials::None) {
                return Err("it has credentials, and so do the flags; keep one".into());
            }
            credentials = Credentials::Inline(percent_decode_str(user).decode_utf8_lossy().into());
            host = rest;
        }
        let address = format!("{scheme}://{host}{}", uri.path().trim_end_matches('/'));
        let mut config = Config::new(address.parse().map_err(|_| FIX)?);
        // Plain HTTP must work in an image that has no authorities.
        config.root_cert = authorities.or((scheme == "http").then(Vec::new));
        config.headers = headers;
        config.default_retry = false;
        config.proxy_url = proxy::from_environment(&config.cluster_url)?;
        let client = Client::try_from(config).map_err(|error| root_cause(&error))?;
        Ok(Self { address, client, credentials, relay: String::new() })
    }

    /// Reaches a Service through the API server, with the user's own credentials.
    pub fn through_api_server(client: Client, service: &QueryService) -> Self {
        Self { address: service.to_string(), client, credentials: Credentials::None, relay: service.relay_path() }
    }

    #[cfg(test)]
    pub fn with_client(address: &str, client: Client) -> Self {
        Self { address: address.into(), client, credentials: Credentials::None, relay: String::new() }
    }

    /// Sends a request with any form, and returns the status and the body. No HTTP status counts as an
    /// error.
    pub async fn request(&self, path: &str, form: Option<&[(&str, &str)]>) -> Result<(u16, Bytes), QueryError> {
        self.request_within(MAX_RESPONSE_BYTES, path, form).await
    }

    pub async fn request_within(
        &self,
        max_bytes: usize,
        path: &str,
        form: Option<&[(&str, &str)]>,
    ) -> Result<(u16, Bytes), QueryError> {
        let failed = |error: &(dyn std::error::Error + 'static)| QueryError::Failed(root_cause(error));
        let form = form.map(|pairs| form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish());
        let (mut request, body) = match form {
            // A POST through the API server would need the right to create, where a reader has only that to get.
            Some(query) if !self.relay.is_empty() => {
                (Request::get(format!("{}{path}?{query}", self.relay)), String::new())
            }
            Some(body) => (Request::post(path).header(CONTENT_TYPE, "application/x-www-form-urlencoded"), body),
            None => (Request::get(format!("{}{path}", self.relay)), String::new()),
        };
        if let Some(value) = self.credentials.header().await.map_err(QueryError::Failed)? {
            request = request.header(AUTHORIZATION, value);
        }
        let request = request.body(body.into_bytes().into()).map_err(|error| failed(&error))?;
        let exchange = async {
            let (head, body) = self.client.send(request).await.map_err(|error| failed(&error))?.into_parts();
            match Limited::new(body, max_bytes).collect().await {
                Ok(body) => Ok((head.status.as_u16(), body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(QueryError::TooMuch(format!("its answer is larger than {} MiB", max_bytes >> 20)))
                }
                Err(error) => Err(failed(error.as_ref())),
            }
        };
        let timed_out = |_| Err(QueryError::Slow(format!("it did not answer within {REQUEST_TIMEOUT:?}")));
        timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(timed_out)
    }
}

impl Credentials {
    async fn header(&self) -> Result<Option<HeaderValue>, String> {
        let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
        let text = match self {
            Self::None => return Ok(None),
            Self::TokenFile(path) => format!("Bearer {}", read_secret(path).await?),
            Self::PasswordFile(user, path) => basic(&format!("{user}:{}", read_secret(path).await?)),
            Self::Inline(pair) => basic(pair),
        };
        let mut value = HeaderValue::try_from(text).map_err(|_| "the token is not one line of text; check its file")?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

async fn read_secret(path: &Path) -> Result<String, String> {
    let text =
        tokio::fs::read_to_string(path).await.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}
