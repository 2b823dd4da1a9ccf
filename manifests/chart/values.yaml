# A released chart names its own image. From a checkout, push one and name it here.
image:
  repository: snug
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Renders the release's Namespace, with the restricted Pod Security profile enforced.
# Use this with `helm template`; with `helm install`, pass --create-namespace instead.
createNamespace: false

# Renders nothing when false. A parent chart can name it in `condition: snug.enabled`.
enabled: true

webhook:
  # The Pods' port for the API server. A private GKE cluster admits 10250.
  port: 8443
# The Pods' port for probes and metrics.
healthPort: 8080
# Runs the webhook on the nodes' network, for an API server that cannot reach Pods, as on EKS with an overlay.
hostNetwork: false

# The number of replicas of each Deployment.
replicas: 2
# Gives the webhook, the applier and the recommender each its own Deployment and ServiceAccount.
splitRoles: false

certificate:
  # How long the certificate that snug issues lasts.
  lifetime: 365d
  # Serves this Secret's tls.crt and tls.key instead. See certs/README.md.
  existingSecret: ""

# Settings for every workload, such as `snug.dev/auto-deploy: "true"`.
clusterDefaults: {}
# Cluster settings, such as `largestNode: {cpu: 16, memory: 60Gi}`.
settings: {}

# Skips verifying kubelets' certificates. Without it, snug cannot read usage from self-signed ones.
kubeletInsecureTLS: false

# Setting a url makes snug read usage from Prometheus, and not from metrics.k8s.io or the kubelets.
prometheus:
  url: ""
  # Picks this cluster's series on a server that holds several clusters, such as cluster=production.
  clusterLabel: ""
  # Extra HTTP headers, such as {X-Scope-OrgID: team}. They show in the Pod's spec.
  headers: {}
  # A Secret in snug's namespace, and which of its keys to use.
  existingSecret: ""
  tokenKey: ""
  caKey: ""
  passwordKey: ""
  username: ""
  # Authenticates to a managed service: aws, azure, google or openshift. See docs/guides/platforms.md.
  provider: ""
  # Changes to the sidecar that signs for aws, azure or google. env is a map.
  sidecar: {}

history:
  # cluster keeps usage in UsageHistories. prometheus leaves it in Prometheus, and stores only a summary.
  store: cluster

kruize:
  # The server that RecommendationPolicies may follow.
  url: ""

knative:
  # The namespace of Knative's config-autoscaler ConfigMap.
  namespace: knative-serving

# Custom workload kinds that snug may read, as PLURAL.GROUP, such as clonesets.apps.kruise.io.
otherKinds: []

monitoring:
  # The ServiceMonitor and the alerting rules need the Prometheus Operator's CRDs.
  serviceMonitor: false
  rules: false
  # Creates a ConfigMap with the dashboard, for Grafana's sidecar.
  dashboard: false
  # Adds series for each workload and container, up to 2,000 containers. The alerts that name a workload need them.
  workloadMetrics: false
  # Labels all three objects, for a Prometheus or a Grafana that selects by label, such as {release: kube-prometheus-stack}.
  labels: {}

# The log level is error, warn, info or debug.
logLevel: info

# These amounts suit about 1,000 workloads. Each further 1,000 takes 25m and 55Mi.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
# With splitRoles, replaces `resources` for a role, such as {webhook: {requests: {cpu: 20m, memory: 64Mi}}}.
roleResources: {}
podAnnotations: {}
podLabels: {}
serviceAccount:
  # Such as the annotation that binds a cloud's identity.
  annotations: {}
# More flags for `snug serve`, variables such as HTTPS_PROXY, and containers beside snug's.
extraArgs: []
extraEnv: []
extraContainers: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Replaces the default, which spreads replicas over nodes where it can.
affinity: {}
