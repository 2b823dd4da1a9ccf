# shellcheck shell=bash
# The node of `cluster vm`: an emulated machine, whose own kernel has cgroup v2 and pressure stall information.
# It is wired only to the lab's private network.

kernel=${LAB_TOOLS:-$HOME/.cache/snug-lab}/kernel
vm_modules=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk
  failover net_failover virtio_net llc stp bridge veth overlay)

prepare_vm_host() {
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "The emulated node needs Linux on x86-64."
  ((EUID == 0)) || fail "The emulated node needs root."
  [[ -c /dev/net/tun ]] || fail "The emulated node needs /dev/net/tun."
  unshare --net --mount --pid --fork true || fail "The emulated node needs to create namespaces."
  install_node_packages
  install_packages "qemu-system-x86_64 cpio mke2fs" qemu-system-x86 cpio e2fsprogs
  [[ -d $kernel/boot ]] || fetch_kernel >&2 || fail "Cannot unpack Debian's linux-image-cloud-amd64."
}

fetch_kernel() {
  local work package
  mkdir -p "${kernel%/*}" && work=$(mktemp -d -p "${kernel%/*}") && apt-get update -q &&
    package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}') &&
    (cd "$work" && apt-get download -q "$package" && dpkg --extract ./*.deb kernel) &&
    mv "$work/kernel" "$kernel" && rm -rf "$work"
}

# add_program PROGRAM DIRECTORY copies a program and its libraries onto the machine's disk.
add_program() {
  install -D --target-directory "$LAB/vm/$2" "$(realpath "$1")"
  { ldd "$1" 2>/dev/null || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp -L --parents -t "$LAB/vm"
}

make_disk() {
  local root=$LAB/vm program
  mkdir -p "$root"/{dev,etc/cni,proc,sys,run,tmp,var/lib,var/log}
  add_busybox "$root"
  for program in containerd containerd-shim-runc-v2 ctr runc kubelet; do add_program "$(command -v $program)" bin; done
  for program in bridge host-local loopback; do add_program /usr/lib/cni/$program cni; done
  add_busybox "$LAB/busybox"
  # shellcheck disable=SC2154 # node.sh sets idle
  LAB_IMAGE_ARCHIVE=$root/pause.tar lab-image lab/pause:1 "$LAB/busybox" "${idle[@]}"
  LAB_IMAGE_ARCHIVE=$root/busybox.tar lab-image lab/busybox:1 "$LAB/busybox" "${idle[@]}"

  cp "$LAB/client.crt" "$root/etc/"
  kubectl config view --flatten >"$root/etc/kubeconfig"
  echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
  echo "127.0.0.1 localhost" >"$root/etc/hosts"
  : >"$root/etc/resolv.conf"
  cni_config >"$root/etc/cni/10-lab.conflist"
  containerd_config /cni /etc/cni >"$root/etc/containerd.toml"
  {
    kubelet_config /etc/client.crt
    # The kubelet evicts once Pods use about 650 MiB, and the kernel would kill them at about 950.
    echo "systemReserved: {memory: 1025Mi}"
    echo "evictionHard: {memory.available: 300Mi}"
    echo "evictionPressureTransitionPeriod: 1s"
  } >"$root/etc/kubelet.yaml"
  cat >"$root/start" <<'SH'
#!/bin/sh
export PATH=/bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir -p /dev/pts /dev/shm; mount -t devpts pts /dev/pts; mount -t tmpfs run /run; mount --make-rshared /
ip link set lo up; ip addr add 10.96.1.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.96.1.1
containerd --config /etc/containerd.toml &
until ctr -n k8s.io images import /pause.tar && ctr -n k8s.io images import /busybox.tar; do sleep 1; done
kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig --hostname-override lab --node-ip 10.96.1.2 &
wait
SH
  chmod +x "$root/start"
  mke2fs -q -t ext4 -O ^metadata_csum -d "$root" "$LAB/vm.img" 4G >/dev/null
}

make_initramfs() {
  local root=$LAB/initramfs module
  mkdir -p "$root"/{dev,new}
  cp "$(command -v busybox)" "$root/"
  for module in "${vm_modules[@]}"; do find "$kernel" -name "$module.ko" -exec cp {} "$root/" \;; done
  cat >"$root/init" <<SH
#!/busybox sh
for module in ${vm_modules[*]}; do /busybox insmod /\$module.ko; done
/busybox mount -t devtmpfs dev /dev && /busybox mount -t ext4 /dev/vda /new && exec /busybox switch_root /new /start
SH
  chmod +x "$root/init"
  (cd "$root" && find . | cpio --quiet -o -H newc) >"$LAB/initramfs.cpio"
}

start_vm() {
  make_disk
  make_initramfs
  ip tuntap add tap0 mode tap
  ip addr add 10.96.1.1/24 dev tap0
  ip link set tap0 up
  start qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nodefaults -nographic -no-reboot -serial "file:$LAB/vm.log" \
    -kernel "$kernel"/boot/vmlinuz-* -initrd "$LAB/initramfs.cpio" -append "console=ttyS0 panic=-1 quiet mitigations=off" \
    -drive "file=$LAB/vm.img,format=raw,if=virtio,cache=unsafe" -nic tap,ifname=tap0,script=no,downscript=no,model=virtio
  kubectl wait --for create node/lab --timeout 5m >/dev/null || true
  await kubectl wait --for condition=Ready node/lab --timeout 0
}
