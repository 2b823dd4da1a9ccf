# shellcheck shell=bash
# The node of `cluster`, and the isolation that keeps it off the host's network and kernel settings.

prepare_host() {
  [[ $(uname) == Linux ]] || fail "A kubelet needs Linux."
  ((EUID == 0)) || fail "A kubelet needs root."
  [[ -d /sys/fs/cgroup/memory ]] || fail "The lab's kubelet needs cgroup v1, and this host has only v2."
  unshare --net --mount --cgroup --pid --fork true || fail "The lab's kubelet needs to create namespaces."
  install_node_packages
}

# install_packages PROGRAMS PACKAGE... installs Debian's packages, unless the programs are all there.
install_packages() {
  local program complete=true
  for program in $1; do command -v "$program" >/dev/null || complete=false; done
  $complete && return
  command -v apt-get >/dev/null || fail "Install these, as Debian packages them: ${*:2}"
  { apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "${@:2}"; } >&2 ||
    fail "Cannot install ${*:2}."
}

install_node_packages() {
  install_packages "containerd ctr runc /usr/lib/cni/bridge busybox ip iptables jq" \
    containerd runc containernetworking-plugins busybox-static iproute2 iptables jq
}

# One child cgroup for each controller, below the caller's own, so that the caller's limits still hold.
lab_cgroups() {
  local controller path
  while IFS=: read -r _ controller path; do
    [[ -n $controller && -d /sys/fs/cgroup/${controller#name=} ]] || continue
    echo "/sys/fs/cgroup/${controller#name=}${path%/}/${LAB##*/}"
  done </proc/self/cgroup
}

isolate() {
  local group file
  # An emulated node has cgroups of its own.
  [[ $LAB_TIER == node ]] || exec unshare --net --mount --pid --fork --kill-child --mount-proc "$@"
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
  await ctr version
  add_busybox "$LAB/busybox"
  lab-image lab/pause:1 "$LAB/busybox" "${idle[@]}"
  lab-image lab/busybox:1 "$LAB/busybox" "${idle[@]}"
}

start_node() {
  hide_host_state
  start_containerd
  {
    kubelet_config "$LAB/client.crt"
    echo "volumePluginDir: $LAB/volume-plugins"
    echo "evictionHard: {memory.available: 100Mi}"
  } >"$LAB/kubelet.yaml"
  start kubelet --config "$LAB/kubelet.yaml" --kubeconfig "$KUBECONFIG" --hostname-override lab \
    --node-ip 10.96.0.1 --oom-score-adj 0
  await kubectl wait --for condition=Ready node/lab --timeout 0
}
