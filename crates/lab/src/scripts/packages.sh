#!/bin/sh
# Installs whichever of the named Debian packages this machine lacks.
set -eu

missing=
for package; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || status=
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "lab: installing$missing" >&2
# A broken source of some other software must not stop us; the install fails if ours is the one.
apt-get update -qq || true
# shellcheck disable=SC2086 # The list is meant to be split.
DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=300 --no-install-recommends $missing
