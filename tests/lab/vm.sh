# shellcheck shell=bash
# The emulated node of `cluster`: a machine whose own kernel has cgroup v2 and pressure stall information. It needs no
# privilege, and is wired only to the lab's private network.

# shellcheck disable=SC2154 # debian.sh sets lab_tools and unpacked
kernel=$lab_tools/kernel
vm_modules=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk
  failover net_failover virtio_net llc stp bridge veth overlay)
vm_namespaces=(--net --mount --pid --fork --kill-child --mount-proc)
((EUID == 0)) || vm_namespaces+=(--user --map-root-user)

prepare_emulated_host() {
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "The emulated node needs Linux on x86-64."
  unshare "${vm_namespaces[@]}" true || fail "The emulated node needs root, or user namespaces." \
    "Ubuntu allows them after: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
  need_node_packages
  need_packages "qemu-system-x86_64 cpio mke2fs socat ethtool xz zstd" \
    qemu-system-x86 cpio e2fsprogs socat ethtool xz-utils zstd
  [[ -d $kernel/boot ]] || fetch_kernel || fail "Unpack Debian's linux-image-cloud-amd64 into $kernel."
}

isolate_emulated() {
  exec unshare "${vm_namespaces[@]}" "$@"
}

# Debian has a kernel for virtual machines in one package, and Ubuntu in two.
fetch_kernel() {
  local packages
  update_lists || return
  mapfile -t packages < <(lab_apt apt-cache depends linux-image-cloud-amd64 linux-image-virtual |
    awk '/Depends: linux-image-[0-9]/ {print $2; if (/generic$/ && sub("image", "modules")) print $2}')
  ((${#packages[@]})) && unpack "$kernel.partial" "${packages[@]}" && mv "$kernel.partial" "$kernel"
}

# add_program PROGRAM DIRECTORY copies a program and its libraries onto the machine's disk.
add_program() {
  local library
  install -D "$1" "$LAB/vm/$2/${1##*/}"
  for library in $(ldd "$1" 2>/dev/null | grep -o '/[^ ]*'); do
    install -D "$library" "$LAB/vm${library#"$unpacked"}"
  done
}

# The `vm` tier's tests fill their node, so it is small.
vm_kubelet_config() {
  kubelet_config /etc/client.crt
  [[ $LAB_TIER == vm ]] || return 0
  # The kubelet evicts once Pods use about 650 MiB, and the kernel would kill them at about 950.
  echo "systemReserved: {memory: 1025Mi}"
  echo "evictionHard: {memory.available: 300Mi}"
  echo "evictionPressureTransitionPeriod: 1s"
}

make_disk() {
  local root=$LAB/vm program
  mkdir -p "$root"/{dev,etc/cni,proc,sys,run,tmp,var/lib,var/log}
  add_busybox "$root"
  for program in containerd containerd-shim-runc-v2 runc kubelet; do add_program "$(command -v $program)" bin; done
  for program in bridge host-local loopback; do add_program "$(installed_path /usr/lib/cni/$program)" cni; done
  add_program "$(command -v socat)" bin

  cp "$LAB/client.crt" "$root/etc/"
  kubectl config view --flatten >"$root/etc/kubeconfig"
  echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
  echo "127.0.0.1 localhost" >"$root/etc/hosts"
  : >"$root/etc/resolv.conf"
  cni_config >"$root/etc/cni/10-lab.conflist"
  containerd_config /cni /etc/cni >"$root/etc/containerd.toml"
  vm_kubelet_config >"$root/etc/kubelet.yaml"
  cat >"$root/start" <<'SH'
#!/bin/sh
export PATH=/bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir -p /dev/pts /dev/shm; mount -t devpts pts /dev/pts; mount -t tmpfs run /run; mount --make-rshared /
ip link set lo up; ip addr add 10.96.1.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.96.1.1
containerd --config /etc/containerd.toml &
socat -b 262144 TCP-LISTEN:2375,fork UNIX-CONNECT:/run/containerd/containerd.sock &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig --hostname-override lab --node-ip 10.96.1.2 &
wait
SH
  chmod +x "$root/start"
  mke2fs -q -t ext4 -O ^metadata_csum -d "$root" "$LAB/vm.img" 8G >/dev/null
}

make_initramfs() {
  local root=$LAB/initramfs module
  mkdir -p "$root"/{dev,new}
  cp "$(command -v busybox)" "$root/"
  for module in "${vm_modules[@]}"; do find "$kernel" -name "$module.ko*" -exec cp {} "$root/" \;; done
  find "$root" -name '*.xz' -exec xz --decompress {} + -o -name '*.zst' -exec zstd --quiet --decompress --rm {} +
  cat >"$root/init" <<SH
#!/busybox sh
for module in ${vm_modules[*]}; do /busybox insmod /\$module.ko; done
/busybox mount -t devtmpfs dev /dev && /busybox mount -t ext4 /dev/vda /new && exec /busybox switch_root /new /start
SH
  chmod +x "$root/init"
  (cd "$root" && find . | cpio --quiet -o -H newc) >"$LAB/initramfs.cpio"
}

# A tap would need /dev/net/tun, so socat carries frames between one end of a veth pair and QEMU's UDP socket.
wire_vm() {
  ip link add name host type veth peer name wire
  ip addr add 10.96.1.1/24 dev host
  # With offloading, socat would see frames that have no checksum, or are larger than the link allows.
  ethtool --offload host tx off >/dev/null 2>&1
  ip link set host up
  ip link set wire up
  ip route add 10.244.0.0/24 via 10.96.1.2
  start socat INTERFACE:wire UDP-DATAGRAM:127.0.0.1:4790,bind=127.0.0.1:4789
}

# ctr, and so lab-image, reach the machine's containerd as they would a native one.
relay_containerd() {
  export CONTAINERD_ADDRESS=$LAB/containerd.sock
  socat -b 262144 "UNIX-LISTEN:$CONTAINERD_ADDRESS,fork" TCP:10.96.1.2:2375 >"$LAB/relay.log" 2>&1 </dev/null &
}

start_emulated_node() {
  # KVM is only used on request, because under some hypervisors it starts a machine that never boots.
  local machine=(-smp 2 -m 4G -accel "${LAB_ACCEL:-tcg}")
  [[ $LAB_TIER != vm ]] || machine=(-smp 2 -m 2G -accel tcg)
  make_disk
  make_initramfs
  wire_vm
  start qemu-system-x86_64 "${machine[@]}" -cpu max -nodefaults -nographic -no-reboot -serial "file:$LAB/vm.log" \
    -L "$unpacked/usr/share/seabios" -L "$unpacked/usr/share/qemu" \
    -kernel "$kernel"/boot/vmlinuz-* -initrd "$LAB/initramfs.cpio" -append "console=ttyS0 panic=-1 quiet mitigations=off" \
    -drive "file=$LAB/vm.img,format=raw,if=virtio,cache=unsafe" \
    -netdev socket,id=wire,udp=127.0.0.1:4789,localaddr=127.0.0.1:4790 -device virtio-net-pci,netdev=wire,romfile=
  relay_containerd
  load_base_images
  await kubectl wait --for condition=Ready node/lab --timeout 0
}
