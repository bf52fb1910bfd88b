#!/bin/sh
# Written by etcdctl-provision. Saves one snapshot, ships it, and drops the oldest.
set -eu
export LC_ALL=C
umask 077

config=${0%/*}
dir='' prefix='' keep='' after=''
# shellcheck disable=SC1091 # It sets the four above.
. "$config/backup.env"

# What the last attempt came to, for `status` and `doctor`.
outcome='snapshot-failed'
partial=$dir/.$prefix.partial
trap 'rm -f -- "$partial" "$partial.part"; echo "$outcome" >"$config/backup.outcome"' EXIT
trap 'exit 1' TERM

# The first URL has the best scheme and the port, and loopback always serves clients.
url=$(sed -n 's/^--listen-client-urls=\([^,]*\).*/\1/p' "$config/current/flags")
set -- "--endpoints=${url%%:*}://127.0.0.1:${url##*:}"
if [ "${url%%:*}" = https ]; then
    set -- "$@" "--cacert=$config/current/ca.pem" "--cert=$config/tls/root.pem" "--key=$config/tls/root-key.pem"
fi

# A member that is cut off would save stale data, and in time push out the good snapshots.
env -i "$config/current/bin/etcdctl" "$@" --command-timeout=20s get health >/dev/null
env -i "$config/current/bin/etcdctl" "$@" snapshot save "$partial"

# A snapshot ends in the SHA-256 of the rest.
stated=$(tail -c 32 -- "$partial" | od -An -v -tx1 | tr -d ' \n')
[ "$(head -c -32 -- "$partial" | sha256sum)" = "$stated  -" ]
sync -- "$partial" 2>/dev/null || sync
snapshot=$dir/$prefix-$(date -u +%Y%m%dT%H%M%SZ).db
mv -- "$partial" "$snapshot"

# The names sort by age. The new one stays even if a clock that was set back makes it sort first.
set -- "$dir/$prefix"-????????T??????Z.db
excess=$(($# - keep))
for old; do
    if [ "$excess" -gt 0 ] && [ "$old" != "$snapshot" ]; then
        rm -f -- "$old"
        excess=$((excess - 1))
    fi
done

outcome='shipping-failed'
[ -z "$after" ] || sh -c "$after \"\$1\"" backup.after "$snapshot"
outcome=ok
