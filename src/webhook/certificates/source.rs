//! Loads the certificate from a Secret that snug maintains, or from files that someone else maintains.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use kube::{Api, ResourceExt};
use tracing::info;

use super::material::{Material, MaterialError, Pems};
use crate::cluster::watch::changes_to;
use crate::cluster::{CallError, call, post_params};

const SECRET: &str = "snug-tls";
const FORMAT_KEY: &str = "snug.dev/format";
const FORMAT: &str = "1";
const FILES: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

/// Files are polled, because a Secret volume swaps a symlink where a file watch would not see it.
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(2);
const SECRET_RECHECK_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("{place}: {problem}")]
    Unusable { place: String, problem: MaterialError },
}

pub enum CertificateSource {
    Issued(Box<Issuer>),
    Directory(PathBuf),
}

pub struct Issuer {
    pub secrets: Api<Secret>,
    /// The name that the API server dials.
    pub host: String,
    pub lifetime: SignedDuration,
}

impl CertificateSource {
    pub async fn load(&self, now: Timestamp) -> Result<Material, CertificateError> {
        match self {
            Self::Issued(issuer) => issuer.load(now).await,
            Self::Directory(directory) => {
                let material = read_files(directory).await.and_then(|pems| pems.read());
                material
                    .map_err(|problem| CertificateError::Unusable { place: directory.display().to_string(), problem })
            }
        }
    }

    pub fn changes(&self) -> impl Stream<Item = ()> + use<> {
        match self {
            Self::Issued(issuer) => changes_to(issuer.secrets.clone(), SECRET).left_stream(),
            Self::Directory(_) => stream::pending().right_stream(),
        }
    }

    /// Returns how long the certificate may go without being loaded again.
    pub fn refresh_interval(&self, material: &Material, now: Timestamp) -> Duration {
        let Self::Issued(issuer) = self else { return FILE_POLL_INTERVAL };
        let deadlines = [material.overlap_end(), material.renewal(issuer.lifetime)];
        deadlines
            .iter()
            .filter_map(|at| at.duration_since(now).try_into().ok())
            .fold(SECRET_RECHECK_INTERVAL, Duration::min)
    }

    /// Whether another replica may be serving under another CA. That is always possible with mounted
    /// files, which reach each replica at a different time.
    pub fn is_overlapping(&self, material: &Material, now: Timestamp) -> bool {
        matches!(self, Self::Directory(_)) || now < material.overlap_end()
    }
}

async fn read_files(directory: &Path) -> Result<Pems, MaterialError> {
    let read =
        async |name| tokio::fs::read(directory.join(name)).await.map_err(|error| MaterialError::File(name, error));
    let [certificate, key, ca] = FILES;
    let ca = match read(ca).await {
        Err(MaterialError::File(_, error)) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other?,
    };
    Ok(Pems { certificate: read(certificate).await?, key: read(key).await?, ca })
}

impl Issuer {
    /// Issues a new certificate when one is due. If replicas race, the losers get a conflict and read the winner's.
    async fn load(&self, now: Timestamp) -> Result<Material, CertificateError> {
        let unusable = |problem| CertificateError::Unusable { place: format!("Secret {SECRET}"), problem };
        let stored = call("read the certificate Secret", self.secrets.get_opt(SECRET)).await?;
        let mut names = vec![self.host.clone()];
        if let Some(secret) = &stored {
            let pems = pems_in(secret);
            let is_foreign =
                !pems.key.is_empty() && secret.annotations().get(FORMAT_KEY).is_none_or(|format| format != FORMAT);
            match pems.read() {
                // A certificate that another program or a later snug wrote is served, and never overwritten.
                material if is_foreign => return material.map_err(unusable),
                Ok(material)
                    if now < material.renewal(self.lifetime)
                        && material.names.contains(&self.host)
                        && !material.ca.is_empty() =>
                {
                    return Ok(material);
                }
                // The old names are kept, because another process may be answering under one of them.
                Ok(material) => names.extend(material.names.into_iter().filter(|name| *name != self.host)),
                Err(_) => {}
            }
        }

        let pems = Pems::issue(names, now, self.lifetime).map_err(unusable)?;
        let material = pems.read().map_err(unusable)?;
        let metadata = ObjectMeta { name: Some(SECRET.into()), ..ObjectMeta::default() };
        let mut secret =
            stored.unwrap_or(Secret { metadata, type_: Some("kubernetes.io/tls".into()), ..Secret::default() });
        secret.annotations_mut().insert(FORMAT_KEY.into(), FORMAT.into());
        secret.data = Some(
            FILES.map(String::from).into_iter().zip([pems.certificate, pems.key, pems.ca].map(ByteString)).collect(),
        );
        match secret.resource_version() {
            Some(_) => {
                call("update the certificate Secret", self.secrets.replace(SECRET, &post_params(), &secret)).await?
            }
            None => call("create the certificate Secret", self.secrets.create(&post_params(), &secret)).await?,
        };
        info!(expires = material.expires.to_string(), "issued a certificate");
        Ok(material)
    }
}

fn pems_in(secret: &Secret) -> Pems {
    let [certificate, key, ca] =
        FILES.map(|name| secret.data.as_ref().and_then(|data| data.get(name)).cloned().unwrap_or_default().0);
    Pems { certificate, key, ca }
}
