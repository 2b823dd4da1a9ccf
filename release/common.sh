# shellcheck shell=bash disable=SC2034
# What every part of a release knows.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml" | head -n 1)
os=$(uname | tr '[:upper:]' '[:lower:]')
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The image's user is not the owner of its files.
umask 022

fail() { echo "$*" >&2 && exit 1; }
tool() { "$checkout/tests/lab/tools" "$1"; }

check_binary() {
  [[ $("$1" --version) == "snug $version" ]] || fail "$1 is not snug $version."
}
