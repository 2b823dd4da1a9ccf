//! `snug serve`: starts the watches and the roles, and stops them in order.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use futures::{FutureExt, TryFutureExt};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;
use kube::{Api, Client};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::connection::{Connection, connect, dns_label};
use super::leader::Leader;
use super::listen::{address, bind};
use super::misuse::misuse;
use super::sources::PrometheusFlags;
use crate::api::keys::{DEFAULT_NAMESPACE, MANAGER, WEBHOOK};
use crate::applier::Applier;
use crate::cluster::store::Store;
use crate::cluster::watch::Watcher;
use crate::cluster::{call, discovery, post_params};
use crate::formats::duration;
use crate::index::{Kind, Role};
use crate::recommender::{HistoryStore, Recommender};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::{logs, probes};
use crate::usage::endpoint::{Access, Endpoint};
use crate::usage::kubelets::Kubelets;
use crate::usage::prometheus::Prometheus;
use crate::webhook::certificates::{CertificateRotator, CertificateSource, Issuer, ServedCertificate};
use crate::webhook::registration::WebhookUrl;
use crate::webhook::{Webhook, connections, server};

const MAX_PROBE_CONNECTIONS: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// What this process does
    #[arg(long, value_delimiter = ',', default_value = "webhook,applier,recommender")]
    roles: Vec<ServerRole>,
    /// Where to serve /mutate and /validate over HTTPS. 0.0.0.0 means every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080", value_parser = address)]
    http_listen: SocketAddr,
    /// Run outside the cluster, and register this URL as the webhook
    #[arg(long, value_name = "https://HOST:PORT")]
    webhook_url: Option<WebhookUrl>,
    /// Serve tls.crt and tls.key from here, and trust ca.crt, instead of issuing a certificate
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,
    /// How long an issued certificate lasts; it is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = lifetime, conflicts_with = "cert_dir")]
    cert_lifetime: SignedDuration,
    /// How long to keep admitting after SIGTERM, while the Service drops this replica
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    shutdown_delay: SignedDuration,
    /// Do not verify kubelets' certificates, which many clusters leave self-signed
    #[arg(long)]
    kubelet_insecure_tls: bool,
    /// Serve metrics that name each workload and container, for up to 2,000 containers
    #[arg(long)]
    workload_metrics: bool,
    /// How to write logs [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<logs::Format>,
    /// Where Knative keeps config-autoscaler, if it is installed
    #[arg(long, value_name = "NAME", default_value = "knative-serving", value_parser = dns_label)]
    knative_namespace: String,
    /// The Kruize server that RecommendationPolicies may follow
    #[arg(long, value_name = "URL")]
    kruize_url: Option<String>,
    /// Where to keep the past of usage
    #[arg(long, value_name = "STORE", default_value = "cluster", requires_if("prometheus", "prometheus_url"))]
    history_store: HistoryStore,
    #[command(flatten)]
    prometheus: PrometheusFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum ServerRole {
    Webhook,
    Applier,
    Recommender,
}

impl ServerRole {
    fn watches(self, kind: &Kind) -> bool {
        let role = match self {
            Self::Webhook => Role::Webhook,
            Self::Applier => Role::Applier,
            Self::Recommender => Role::Recommender,
        };
        role.watches(kind)
    }
}

fn leads(roles: &[ServerRole]) -> bool {
    roles.iter().any(|&role| role != ServerRole::Webhook)
}

struct Process {
    client: Client,
    namespace: String,
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    /// Fires at the first signal.
    draining: CancellationToken,
    /// Fires when the shutdown delay is over.
    stop: CancellationToken,
    /// Tasks that run until the process exits.
    background: JoinSet<anyhow::Result<()>>,
    /// Tasks that have something to finish at shutdown.
    roles: JoinSet<anyhow::Result<()>>,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<ExitCode> {
    logs::start(args.log_format);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut signalled = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let admits = args.roles.contains(&ServerRole::Webhook);
    let kruize = args.kruize_url.as_ref().map(|url| Endpoint::new(url, Access::default())).transpose();
    let kruize = kruize.map_err(|fix| misuse(format!("--kruize-url: {fix}")))?;
    let prometheus = args.prometheus.connect()?;
    let namespace = connection.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    info!(version = env!("CARGO_PKG_VERSION"), roles = ?args.roles, namespace, "starting");

    let config = connection.config().await?;
    let mut process = Process::start(connect(config.clone())?, namespace, &args);
    let certificate = if admits { Some(process.start_webhook(&args).await?) } else { None };
    process.start_probes(args.http_listen, certificate)?;
    if leads(&args.roles) {
        let kubelets = Kubelets::new(config, args.kubelet_insecure_tls, process.metrics.clone());
        process.start_leader(&args, kubelets.into(), prometheus.map(Arc::new), kruize);
    }

    let ended = tokio::select! {
        () = signalled() => None,
        Some(ended) = process.background.join_next() => Some(ended),
        Some(ended) = process.roles.join_next() => Some(ended),
    };
    if let Some(ended) = ended {
        ended??;
        bail!("one of snug's internal tasks stopped unexpectedly");
    }
    info!("draining");
    process.draining.cancel();
    let drained = async {
        if admits {
            tokio::time::sleep(args.shutdown_delay.unsigned_abs()).await;
        }
        process.stop.cancel();
        while process.roles.join_next().await.is_some() {}
    };
    tokio::select! {
        () = drained => info!("stopped"),
        () = signalled() => info!("stopped early by a second signal"),
    }
    Ok(ExitCode::SUCCESS)
}

impl Process {
    fn start(client: Client, namespace: &str, Args { roles, knative_namespace, .. }: &Args) -> Self {
        let kinds: Vec<Kind> = Kind::all().filter(|kind| roles.iter().any(|role| role.watches(kind))).collect();
        let store = Arc::new(Store::new(namespace, kinds.clone()));
        let metrics = Arc::new(Metrics::new());
        let watcher = Watcher {
            client: client.clone(),
            store: store.clone(),
            metrics: metrics.clone(),
            own_namespace: namespace.into(),
            knative_namespace: knative_namespace.clone(),
            admission_only: !leads(roles),
            streams_lists: true,
        };
        let mut background: JoinSet<_> = kinds.into_iter().map(|kind| watcher.clone().run(kind).map(Ok)).collect();
        background.spawn(watcher.watch_custom_kinds().map(Ok));
        background.spawn(discovery::rediscover(client.clone(), store.clone()).map(Ok));
        Self {
            client,
            namespace: namespace.into(),
            store,
            metrics,
            draining: CancellationToken::new(),
            stop: CancellationToken::new(),
            background,
            roles: JoinSet::new(),
        }
    }

    async fn start_webhook(&mut self, args: &Args) -> anyhow::Result<Arc<ServedCertificate>> {
        let listener = bind(args.listen, "--listen")?;
        if args.webhook_url.is_some() {
            self.create_namespace().await?;
        }
        let source = match &args.cert_dir {
            Some(directory) => CertificateSource::Directory(directory.clone()),
            None => CertificateSource::Issued(Box::new(Issuer {
                secrets: Api::namespaced(self.client.clone(), &self.namespace),
                host: args
                    .webhook_url
                    .as_ref()
                    .map_or(format!("{WEBHOOK}.{}.svc", self.namespace), |url| url.host.clone()),
                lifetime: args.cert_lifetime,
            })),
        };
        let served = Arc::<ServedCertificate>::default();
        let keeper = CertificateRotator {
            source,
            client: self.client.clone(),
            url: args.webhook_url.clone(),
            own_namespace: self.namespace.clone(),
            served: served.clone(),
            metrics: self.metrics.clone(),
        };
        self.background.spawn(keeper.run().map(Ok));
        let webhook = Webhook::new(self.client.clone(), self.store.clone(), self.metrics.clone());
        let serving = server::serve(listener, webhook, served.clone(), self.draining.clone(), self.stop.clone());
        self.roles.spawn(server::on_own_threads(serving).err_into());
        Ok(served)
    }

    /// Creates snug's namespace for the Secret and the Lease, since outside the cluster no chart has done so.
    async fn create_namespace(&self) -> anyhow::Result<()> {
        let api = Api::<Namespace>::all(self.client.clone());
        if call("read snug's namespace", api.get_opt(&self.namespace)).await?.is_none() {
            let metadata = ObjectMeta { name: Some(self.namespace.clone()), ..ObjectMeta::default() };
            match call(
                "create snug's namespace",
                api.create(&post_params(), &Namespace { metadata, ..Namespace::default() }),
            )
            .await
            {
                Err(error) if !error.is_race() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn start_leader(
        &mut self,
        args @ Args { roles, .. }: &Args,
        kubelets: Arc<Kubelets>,
        prometheus: Option<Arc<Prometheus>>,
        kruize: Option<Endpoint>,
    ) {
        // A restarted container keeps its host name, and must not inherit its Lease.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.into());
        let identity = format!("{host}_{:08x}", RandomState::new().hash_one(std::process::id()) as u32);
        let client = self.client.clone();
        let store = self.store.clone();
        let metrics = self.metrics.clone();
        let applier = roles.contains(&ServerRole::Applier).then(|| Applier {
            client: client.clone(),
            store: store.clone(),
            metrics: metrics.clone(),
            kubelets: kubelets.clone(),
            prometheus: prometheus.clone(),
            own_namespace: self.namespace.clone(),
            identity: identity.clone(),
            serves_workload_metrics: args.workload_metrics,
        });
        let recommender = roles.contains(&ServerRole::Recommender).then(|| Recommender {
            client: client.clone(),
            store: store.clone(),
            metrics: metrics.clone(),
            kubelets: kubelets.clone(),
            prometheus: prometheus.clone(),
            kruize,
            history_store: args.history_store,
            identity: identity.clone(),
        });
        let leases = Api::namespaced(client, &self.namespace);
        let leader = Leader {
            leases,
            identity,
            store,
            metrics,
            kubelets,
            prometheus,
            applier,
            recommender: recommender.map(Arc::new),
        };
        self.roles.spawn(leader.run(self.draining.clone()).map(Ok));
    }

    fn start_probes(&mut self, address: SocketAddr, certificate: Option<Arc<ServedCertificate>>) -> anyhow::Result<()> {
        let store = self.store.clone();
        let draining = self.draining.clone();
        let routes = probes::routes(self.metrics.clone(), move || {
            let lists = store.unsynced().into_iter().map(|kind| format!("the list of {}s", kind.name()));
            let certificate =
                certificate.as_ref().is_some_and(|served| !served.is_loaded()).then(|| "a trusted certificate".into());
            lists.chain(certificate).chain(draining.is_cancelled().then(|| "shutdown".into())).collect()
        });
        let server = connections::bounded(bind(address, "--http-listen")?, MAX_PROBE_CONNECTIONS, &self.metrics)?;
        self.background.spawn(server.serve(routes.into_make_service()).err_into());
        Ok(())
    }
}

fn lifetime(text: &str) -> Result<SignedDuration, &'static str> {
    let sensible = SignedDuration::from_secs(15)..=SignedDuration::from_hours(3650 * 24);
    Some(duration::parse(text)?)
        .filter(|lifetime| sensible.contains(lifetime))
        .ok_or("write a duration from 15s to 3650d")
}
