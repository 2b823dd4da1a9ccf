# shellcheck shell=bash
# The control plane of `cluster`.

# A loopback port that nothing listens on, below the range that the kernel hands out.
free_port() {
  local port
  while port=$((20000 + RANDOM % 3000 * 3)); do
    (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null || break
  done
  echo "$port"
}

# start_control_plane ADDRESS PORT [API SERVER FLAG...]
start_control_plane() {
  local address=$1 port=$2 token etcd peer
  shift 2
  etcd=http://127.0.0.1:$(($(free_port) + 1)) peer=http://127.0.0.1:$(($(free_port) + 2))
  export LAB_ETCD=$etcd
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$LAB/tokens.csv"
  openssl genrsa -out "$LAB/accounts.key" 2048 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -subj /O=system:masters/CN=kube-apiserver -days 1 \
    -keyout "$LAB/client.key" -out "$LAB/client.crt" 2>/dev/null

  start etcd --data-dir "$LAB/etcd" --unsafe-no-fsync --quota-backend-bytes 8000000000 \
    --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  keep_running kube-apiserver --etcd-servers "$etcd" --cert-dir "$LAB/pki" \
    --bind-address "$address" --advertise-address "$address" --secure-port "$port" \
    --service-cluster-ip-range 10.96.0.0/16 --token-auth-file "$LAB/tokens.csv" --authorization-mode RBAC \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$LAB/accounts.key" --service-account-signing-key-file "$LAB/accounts.key" \
    --kubelet-client-certificate "$LAB/client.crt" --kubelet-client-key "$LAB/client.key" "$@"
  await test -s "$LAB/pki/apiserver.crt"
  {
    kubectl config set-cluster lab --server "https://$address:$port" --certificate-authority "$LAB/pki/apiserver.crt"
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context lab --cluster lab --user admin
    kubectl config use-context lab
  } >/dev/null
  await kubectl get --raw /readyz
}

# start_controllers [CONTROLLER MANAGER FLAG...]
start_controllers() {
  local common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 --kube-api-qps 500 --kube-api-burst 1000)
  start kube-controller-manager "${common[@]}" --root-ca-file "$LAB/pki/apiserver.crt" \
    --service-account-private-key-file "$LAB/accounts.key" --flex-volume-plugin-dir "$LAB/volume-plugins" \
    --horizontal-pod-autoscaler-sync-period 1s "$@"
  start kube-scheduler "${common[@]}"
  await kubectl get serviceaccount default
}
