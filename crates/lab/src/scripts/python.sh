#!/bin/sh
# Unpacks Debian's Python, with all that it needs, into the folder $1. The image $2 supplies the mirror.
set -eu
umask 022
options=$(mktemp)
trap 'rm -f "$options"' EXIT
apt-config dump | grep -E '^Acquire::(https?::|Check-|Retries)' >"$options" || true

mmdebstrap --mode=root --variant=extract --include=python3 --aptopt="$options" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    bookworm "$1" "$(grep -m 1 '^deb .* bookworm main' "$2/etc/apt/sources.list")" </dev/null
# Installing would have done this, and without it every start compiles the library.
chroot "$1" /usr/bin/python3 -m compileall -q /usr/lib/python3.11
