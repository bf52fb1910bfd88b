#!/bin/sh
# Written by etcdctl-provision. Starts etcd with the flags in the file beside this one.
set -eu
export LC_ALL=C

# Resolved once, so that everything read below belongs to one generation.
cd -P "${0%/*}"

data='' wal=''
set --
while IFS= read -r flag || [ -n "$flag" ]; do
    case $flag in
    --data-dir=*) data=${flag#*=} ;;
    --wal-dir=*) wal=${flag#*=} ;;
    --*) ;;
    *) continue ;;
    esac
    set -- "$@" "$flag"
done <flags

has_wal=false
for file in "${wal:-$data/member/wal}"/*.wal; do
    if [ -f "$file" ]; then has_wal=true; fi
done

# Members that lost their data and started anyway would found an empty cluster under the old ID.
# So a start without data takes a permission, which is good for one attempt.
if [ -f "$data/.first-start" ]; then
    while IFS= read -r flag; do
        $has_wal || set -- "$@" "$flag"
    done <"$data/.first-start"
    rm "$data/.first-start"
    sync "$data" 2>/dev/null || sync
elif ! $has_wal; then
    echo "refusing to start: $data holds no etcd data; run etcdctl-provision apply to rejoin this member" >&2
    exit 78
fi

# etcd takes settings and proxies from its environment, which systemd may fill for every unit.
for name in $(env | sed -n 's/^\(ETCD_[A-Z0-9_]*\)=.*/\1/p'); do
    [ "$name" = ETCD_UNSUPPORTED_ARCH ] || unset "$name"
done
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

# The process carries a digest of what it read, which is how a pending restart is recognised.
files=''
for file in *; do
    if [ -f "$file" ]; then files="$files $file"; fi
done
# shellcheck disable=SC2086 # The names are ours and hold no spaces.
PROVISION_GENERATION=$(sha256sum $files | sha256sum)
export PROVISION_GENERATION="${PROVISION_GENERATION%% *}"

cd -P bin
binary=$PWD/etcd
cd /
exec "$binary" "$@"
