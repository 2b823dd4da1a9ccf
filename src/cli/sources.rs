//! The flags that say where Prometheus is, and how to authenticate to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use axum::http::{HeaderName, HeaderValue};

use super::connection::Connection;
use super::misuse::misuse;
use super::output::note;
use crate::usage::discovery;
use crate::usage::endpoint::{Access, Credentials, Endpoint};
use crate::usage::prometheus::Prometheus;

#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct PrometheusFlags {
    /// Read usage from this Prometheus, Thanos, Mimir or VictoriaMetrics. Without it or any file, commands find the
    /// cluster's own
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<String>,
    /// Send the bearer token in this file
    #[arg(long, value_name = "FILE", requires = "prometheus_url", conflicts_with = "prometheus_username")]
    prometheus_bearer_token_file: Option<PathBuf>,
    /// Use basic auth as this user
    #[arg(long, value_name = "NAME", requires_all = ["prometheus_url", "prometheus_password_file"])]
    prometheus_username: Option<String>,
    /// The file that has that user's password
    #[arg(long, value_name = "FILE", requires = "prometheus_username")]
    prometheus_password_file: Option<PathBuf>,
    /// Trust the authorities in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", requires = "prometheus_url")]
    prometheus_ca_file: Option<PathBuf>,
    /// Add a header, such as X-Scope-OrgID=team. May be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "prometheus_url")]
    prometheus_header: Vec<String>,
    /// Read only the series that have this label
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    prometheus_cluster_label: Option<(String, String)>,
}

impl PrometheusFlags {
    /// Connects for a command that reads usage. With neither files nor a URL, that is the cluster's own Prometheus.
    pub async fn connect_or_find(
        &self,
        has_files: bool,
        connection: &Connection,
    ) -> anyhow::Result<Option<Prometheus>> {
        if has_files || self.prometheus_url.is_some() {
            return self.connect();
        }
        const FIX: &str = "name one with --prometheus-url, or give usage with -f";
        let client = connection.client().await.map_err(|error| misuse(format!("{error:#}; or give usage with -f")))?;
        let found = discovery::find(&client, self.prometheus_cluster_label.as_ref()).await;
        let prometheus = found.map_err(|why| misuse(format!("cannot find the cluster's Prometheus ({why}); {FIX}")))?;
        note(&format!("reading usage from {}; --prometheus-url names another", prometheus.address()));
        Ok(Some(prometheus))
    }

    /// Whether the flags name a server.
    pub fn is_named(&self) -> bool {
        self.prometheus_url.is_some()
    }

    /// Checks the URL and the headers here, because clap would print a wrong one along with any secret in it.
    pub fn connect(&self) -> anyhow::Result<Option<Prometheus>> {
        let Some(url) = &self.prometheus_url else {
            ensure!(
                self.prometheus_cluster_label.is_none(),
                misuse("--prometheus-cluster-label needs --prometheus-url")
            );
            return Ok(None);
        };
        let credentials = match (
            &self.prometheus_bearer_token_file,
            self.prometheus_username.as_ref().zip(self.prometheus_password_file.as_ref()),
        ) {
            (Some(token), _) => Credentials::TokenFile(token.clone()),
            (_, Some((user, password))) => Credentials::PasswordFile(user.clone(), password.clone()),
            _ => Credentials::None,
        };
        let headers = self.prometheus_header.iter().map(|text| header(text)).collect::<Option<_>>();
        let headers = headers.ok_or_else(|| misuse("--prometheus-header: write it like X-Scope-OrgID=team"))?;
        let authorities = self.prometheus_ca_file.as_deref().map(authorities).transpose()?;
        let endpoint = Endpoint::new(url, Access { credentials, authorities, headers });
        let endpoint = endpoint.map_err(|fix| misuse(format!("--prometheus-url: {fix}")))?;
        Ok(Some(Prometheus::new(endpoint, self.prometheus_cluster_label.clone())))
    }
}

fn header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(['=', ':'])?;
    let mut value: HeaderValue = value.trim().parse().ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let (name, value) =
        text.split_once('=').filter(|(name, _)| is_name(name)).ok_or("write it like cluster=production")?;
    Ok((name.into(), value.into()))
}

fn authorities(path: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let blocks = pem::parse_many(bytes).unwrap_or_default().into_iter().filter(|block| block.tag() == "CERTIFICATE");
    let certificates: Vec<_> = blocks.map(pem::Pem::into_contents).collect();
    ensure!(!certificates.is_empty(), "{} has no certificate; give --prometheus-ca-file a PEM file", path.display());
    Ok(certificates)
}
