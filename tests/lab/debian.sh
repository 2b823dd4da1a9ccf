# shellcheck shell=bash
# Gets the packages of a Debian or Ubuntu host, with or without root.

lab_tools=${LAB_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/snug-lab}
unpacked=$lab_tools/debian

# lab_apt apt-get|apt-cache ARGUMENT... keeps lists and downloads of its own, so it takes no root and no lock.
lab_apt() {
  "$1" -q -o "Dir::State::Lists=$lab_tools/apt/lists" -o "Dir::Cache=$lab_tools/apt/cache" \
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)" "${@:2}"
}

# The lists are renewed daily, because a mirror drops a package once it has a newer one.
update_lists() {
  command -v apt-get >/dev/null || return
  [[ -z $(find "$lab_tools/apt/updated" -mtime -1 2>/dev/null) ]] || return 0
  mkdir -p "$lab_tools"/apt/{lists,cache/archives}/partial || return
  # The host's hooks write to the host's own cache.
  { apt-config dump | grep -v '^APT::Update::' && echo 'Dir::Etc::Parts "/dev/null";'; } >"$lab_tools/apt/config"
  APT_CONFIG=$lab_tools/apt/config lab_apt apt-get update >&2 && touch "$lab_tools/apt/updated"
}

# unpack DIRECTORY PACKAGE... unpacks just these packages. Installing them would take root, and may start a service.
unpack() (
  update_lists && work=$(mktemp -d) || exit
  trap 'rm -rf "$work"' EXIT
  echo "Unpacking Debian's ${*:2} into $1" >&2
  mkdir -p "$1" && cd "$work" && lab_apt apt-get download "${@:2}" >&2 || exit
  for package in ./*.deb; do dpkg-deb --extract "$package" "$1" || exit; done
)

# Prints the packages that installing these would add to the host.
missing_packages() {
  lab_apt apt-get install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" {print $2}'
}

# Lets this process and its children run what `need_packages` has unpacked.
use_unpacked() {
  local libraries
  export PATH=$PATH:/usr/sbin:/sbin
  [[ -d $unpacked ]] || return 0
  libraries=lib/$(uname -m)-linux-gnu
  PATH+=:$unpacked/usr/bin:$unpacked/usr/sbin:$unpacked/bin:$unpacked/sbin
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$unpacked/usr/$libraries:$unpacked/$libraries
  # Chromium loads PulseAudio, which looks for its own parts by an absolute path.
  LD_LIBRARY_PATH+=:$unpacked/usr/$libraries/pulseaudio
  export QEMU_MODULE_DIR=$unpacked/usr/$libraries/qemu
  [[ ! -d $unpacked/etc/fonts ]] || export FONTCONFIG_SYSROOT=$unpacked
}

# A path, such as /usr/lib/cni, is either on the host or among the unpacked files.
installed_path() {
  if [[ -e $1 ]]; then echo "$1"; else [[ -e $unpacked$1 ]] && echo "$unpacked$1"; fi
}

# need_packages PROGRAMS PACKAGE... does nothing if the programs are all there. Otherwise root installs the packages,
# and any other user unpacks them with whatever they need.
need_packages() {
  local program packages complete=true
  use_unpacked
  for program in $1; do { command -v "$program" || installed_path "$program"; } >/dev/null || complete=false; done
  $complete && return
  if ! command -v apt-get >/dev/null; then
    echo "Install these, as Debian packages them: ${*:2}" >&2 && return 1
  elif ((EUID == 0)); then
    { apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "${@:2}"; } >&2
  else
    update_lists && mapfile -t packages < <(missing_packages "${@:2}") && unpack "$unpacked" "${packages[@]}" &&
      use_unpacked
  fi || { echo "Cannot get Debian's ${*:2}." >&2 && return 1; }
}
