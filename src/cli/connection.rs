//! The flags that pick a cluster and a namespace, as kubectl's do.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::output::complain;
use crate::cluster::raw::Raw;
use crate::cluster::{call, proxy};
use crate::index::Kind;
use crate::model::is_dns_label;
use crate::tools::inspect::Inspector;
use crate::tools::views::findings::Severity;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace. For serve, snug's own [default: snug-system]; for plan and validate, that of objects which name
    /// none
    #[arg(short, long, global = true, value_name = "NAME", value_parser = dns_label)]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
}

impl Connection {
    pub async fn client(&self) -> anyhow::Result<Client> {
        connect(self.config().await?)
    }

    /// Returns the namespace to look in, or `None` for all.
    pub fn scope<'a>(&'a self, client: &'a Client) -> Option<&'a str> {
        if self.all_namespaces { None } else { Some(self.namespace.as_deref().unwrap_or(client.default_namespace())) }
    }

    /// Connects for a command that only reads. The command looks in every namespace with `-A`, or without `-n` if
    /// `defaults_to_all`. Someone who may not read every namespace is shown that of their context.
    pub async fn inspector(&self, defaults_to_all: bool) -> anyhow::Result<Inspector> {
        self.inspector_of(&Kind::Sizing, defaults_to_all).await
    }

    /// The same, where it is this kind that the user has to be able to read.
    pub async fn inspector_of(&self, kind: &Kind, defaults_to_all: bool) -> anyhow::Result<Inspector> {
        let client = self.client().await?;
        let mut scope =
            if defaults_to_all && self.namespace.is_none() { None } else { self.scope(&client).map(String::from) };
        if scope.is_none() && !may_list_everywhere(&client, kind).await {
            let own = scope.insert(self.namespace.clone().unwrap_or(client.default_namespace().into()));
            complain(
                Severity::Warning,
                &format!("you may not read every namespace, so this covers only {own}; -n picks another"),
            );
        }
        Ok(Inspector::new(client, scope).await)
    }

    /// Returns the name that the user knows the cluster by, which is that of the context.
    pub fn name(&self) -> String {
        let current =
            || self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?.current_context;
        self.context.clone().or_else(current).unwrap_or("this cluster".into())
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let from_file = async {
            let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            let (file, own_proxy) = take_proxy(file, self.context.as_deref());
            let config = Config::from_custom_kubeconfig(file, &options).await?;
            let proxy = match own_proxy {
                Some(text) => proxy::parse("the kubeconfig's proxy-url", &text).map(Some),
                None => proxy::from_environment(&config.cluster_url),
            };
            Ok((config, proxy))
        };
        let is_chosen = self.kubeconfig.is_some() || self.context.is_some();
        let config = match from_file.await {
            Err(error) if !is_chosen => Config::incluster().map(|config| (config, Ok(None))).or(Err(error)),
            config => config,
        };
        let (mut config, proxy) =
            config.map_err(unusable).context("cannot find a cluster; check --kubeconfig, KUBECONFIG and --context")?;
        config.proxy_url = proxy.map_err(|error| anyhow!(error))?;
        // Callers retry by themselves, from fresh state and under their own deadlines.
        config.default_retry = false;
        Ok(config)
    }
}

/// Takes the `proxy-url` of the context's cluster out of the file. As in kubectl, `NO_PROXY` does not apply to it.
fn take_proxy(mut file: Kubeconfig, context: Option<&str>) -> (Kubeconfig, Option<String>) {
    let name = context.or(file.current_context.as_deref());
    let context = file.contexts.iter().find(|one| Some(one.name.as_str()) == name).and_then(|one| one.context.as_ref());
    let cluster = context.and_then(|context| file.clusters.iter_mut().find(|one| one.name == context.cluster));
    let proxy = cluster.and_then(|one| one.cluster.as_mut()?.proxy_url.take());
    (file, proxy.filter(|text| !text.is_empty()))
}

async fn may_list_everywhere(client: &Client, kind: &Kind) -> bool {
    let api = Raw::api(client, kind, None);
    let one = ListParams::default().limit(1);
    !call("list every namespace's objects", api.list(&one)).await.is_err_and(|error| error.is_forbidden())
}

pub fn connect(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).context("cannot set up the connection to the cluster")
}

/// Hides the text of a YAML error, which quotes the lines around it and so could show a token.
fn unusable(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(_) => anyhow!("the kubeconfig is not valid YAML; `kubectl config view` shows where"),
        other => anyhow!("{other}"),
    }
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("a namespace has up to 63 lowercase letters, digits and hyphens")
}
