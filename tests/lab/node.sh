# shellcheck shell=bash
# The node of `cluster`, and the isolation that keeps it off the host's network and kernel settings.

# Prints where the `node` tier's kubelet runs.
node_kind() {
  if ((EUID == 0)) && [[ -d /sys/fs/cgroup/memory ]]; then echo native; else echo emulated; fi
}

prepare_native_host() {
  unshare --net --mount --cgroup --pid --fork true || fail "The lab's kubelet needs to create namespaces."
  need_node_packages
  need_packages iptables iptables
}

need_node_packages() {
  need_packages "containerd ctr runc /usr/lib/cni/bridge busybox ip jq" \
    containerd runc containernetworking-plugins busybox-static iproute2 jq
}

# One child cgroup for each controller, below the caller's own, so that the caller's limits still hold.
lab_cgroups() {
  local controller path
  while IFS=: read -r _ controller path; do
    [[ -n $controller && -d /sys/fs/cgroup/${controller#name=} ]] || continue
    echo "/sys/fs/cgroup/${controller#name=}${path%/}/${LAB##*/}"
  done </proc/self/cgroup
}

isolate_native() {
  local group file
  for group in $(lab_cgroups); do
    mkdir "$group"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $group/$file ]] || cat "$group/../$file" >"$group/$file"
    done
    echo "$BASHPID" >"$group/cgroup.procs"
  done
  exec unshare --net --mount --cgroup --pid --fork --kill-child --mount-proc "$@"
}

# A cgroup cannot go until the kernel has reaped the last process in it.
remove_cgroups() {
  local group
  for group in $(lab_cgroups); do
    for _ in $(seq 50); do
      [[ -d $group ]] || break
      find "$group" -depth -type d -exec rmdir {} + || sleep 0.1
    done
  done
}

# The API server listens on the `kubernetes` Service's address, and dials a webhook's endpoints
# directly, so there is no need for kube-proxy.
start_private_network() {
  ip link set lo up
  ip addr add 10.96.0.1/32 dev lo
}

hide_host_state() {
  local dir controllers controller setting copy
  mount --make-rshared /
  for dir in /run /var/lib/cni /var/lib/kubelet /var/log; do
    mkdir -p "$dir" && mount -t tmpfs lab "$dir"
  done
  # Mounted again, each controller has this cluster's own group as its root.
  controllers=$(cut -d: -f2 /proc/self/cgroup | grep .)
  umount -R /sys/fs/cgroup && mount -t tmpfs cgroup /sys/fs/cgroup
  for controller in $controllers; do
    mkdir "/sys/fs/cgroup/${controller#name=}"
    mount -t cgroup -o "${controller/name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
  done
  # The kubelet insists on these host-wide settings, so it gets private copies.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
    copy=$(mktemp -p "$LAB") && echo "${setting#*=}" >"$copy" && mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

# What a container of lab/busybox:1 runs unless it is told otherwise.
idle=(sh -c 'trap exit TERM; sleep 2147483647 & wait')

add_busybox() {
  local applet
  install -D --target-directory "$1/bin" "$(command -v busybox)"
  for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$1/bin/$applet"; done
}

cni_config() {
  cat <<JSON
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
JSON
}

# containerd_config CNI-PLUGINS CNI-CONFIG
containerd_config() {
  cat <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "$1", conf_dir = "$2" }
TOML
}

# kubelet_config CLIENT-CA. LAB_KUBELET_CONFIG adds lines of YAML.
kubelet_config() {
  cat <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
resolvConf: ""
makeIPTablesUtilChains: false
syncFrequency: 5s
imageGCHighThresholdPercent: 100
authentication: {webhook: {enabled: true}, x509: {clientCAFile: $1}}
authorization: {mode: Webhook}
${LAB_KUBELET_CONFIG:-}
YAML
}

start_containerd() {
  export CONTAINERD_ADDRESS=/run/containerd/containerd.sock
  mkdir "$LAB/cni"
  cni_config >"$LAB/cni/10-lab.conflist"
  containerd_config /usr/lib/cni "$LAB/cni" >"$LAB/containerd.toml"
  start containerd --config "$LAB/containerd.toml" --root "$LAB/containerd"
}

load_base_images() {
  await ctr version
  add_busybox "$LAB/busybox"
  lab-image lab/pause:1 "$LAB/busybox" "${idle[@]}"
  lab-image lab/busybox:1 "$LAB/busybox" "${idle[@]}"
}

start_native_node() {
  hide_host_state
  start_containerd
  load_base_images
  {
    kubelet_config "$LAB/client.crt"
    echo "volumePluginDir: $LAB/volume-plugins"
    echo "evictionHard: {memory.available: 100Mi}"
  } >"$LAB/kubelet.yaml"
  start kubelet --config "$LAB/kubelet.yaml" --kubeconfig "$KUBECONFIG" --hostname-override lab \
    --node-ip 10.96.0.1 --oom-score-adj 0
  await kubectl wait --for condition=Ready node/lab --timeout 0
}
