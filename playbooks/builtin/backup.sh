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
own=${url%%:*}://127.0.0.1:${url##*:}

# Arguments: a member's URL, and a command.
ask() {
    endpoint=$1
    shift
    if [ "${url%%:*}" = https ]; then
        set -- "--cacert=$config/current/ca.pem" "--cert=$config/tls/root.pem" "--key=$config/tls/root-key.pem" "$@"
    fi
    env -i "$config/current/bin/etcdctl" "--endpoints=$endpoint" "$@"
}

# Arguments: a field of the answer, a member's URL, and those of a linearizable read.
field() {
    name=$1 member=$2
    shift 2
    ask "$member" --command-timeout=20s get -w fields "$@" | sed -n "s/^\"$name\" : //p"
}

# A member that is cut off would save stale data, and in time push out the good snapshots.
before=$(field Revision "$own" health)
[ -n "$before" ]
ask "$own" snapshot save "$partial"

# A snapshot ends in the SHA-256 of the rest. That is taken of whatever was sent, so etcd's own tool
# then walks every page.
stated=$(tail -c 32 -- "$partial" | od -An -v -tx1 | tr -d ' \n')
[ "$(head -c -32 -- "$partial" | sha256sum)" = "$stated  -" ]
tool=$config/current/bin/etcdutl
[ -x "$tool" ] || tool=$config/current/bin/etcdctl
env -i "$tool" snapshot status "$partial"

# Of the members that can be asked, more have to agree with this one than differ from it. Another's
# revision lies between two of our own, and it has as many keys there.
advertised=$(sed -n 's/^--advertise-client-urls=//p' "$config/current/flags")
lead=1
for other in $(ask "$own" member list -w fields | sed -n 's/^"ClientURL" : "\(.*\)"$/\1/p'); do
    [ "$other" != "$advertised" ] || continue
    theirs=$(field Revision "$other" health)
    [ -n "$theirs" ] || continue
    since=$(field Revision "$own" health)
    # etcdctl of 3.4 cannot count, and no member can once that revision is compacted.
    counted=$(field Count "$other" '' --from-key --count-only "--rev=$theirs" 2>/dev/null)
    ours=$(field Count "$own" '' --from-key --count-only "--rev=$theirs" 2>/dev/null)
    if [ "$before" -le "$theirs" ] && [ "$theirs" -le "$since" ] && [ "${counted:-$ours}" = "${ours:-$counted}" ]; then
        lead=$((lead + 1))
    else
        lead=$((lead - 1))
    fi
done
if [ "$lead" -le 0 ]; then
    echo "this member's keys differ from the others'; run etcdctl-provision doctor" >&2
    exit 1
fi

# A snapshot's name does not say where the cluster's ends, and the member's may change.
echo '{{ cluster.name }}' >"$dir/.$prefix.cluster"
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
