#!/bin/sh
# Installs etcdctl-provision in ./.tool, and writes those of the secrets that the job was given.
set -eu

# This does nothing if the cache has brought the same revision.
cargo install --locked --root .tool --git "$TOOL_GIT" --rev "$TOOL_REV" etcdctl-provision

umask 077
if [ -n "${SSH_KEY:-}" ]; then
    mkdir -p ~/.ssh
    printf '%s\n' "$SSH_KEY" >~/.ssh/id_ed25519
    printf '%s\n' "$SSH_KNOWN_HOSTS" >>~/.ssh/known_hosts
fi
if [ -n "${CA_KEY:-}" ]; then
    printf '%s\n' "$CA_KEY" >"$TLS_DIR/ca-key.pem"
fi
