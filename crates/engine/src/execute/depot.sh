# shellcheck shell=sh disable=SC2154 # The caller sets config, and the variables of from_depot.
# Keeps an upload on one host for the others to fetch. All of it ends with the controller's session.

depot=/run/.depot-${config##*/}.etcdctl-provision

# Replaces this shell with a command that runs as the user $1.
become() {
    ids=$(id -u -- "$1"):$(id -g -- "$1")
    shift
    exec chroot "--userspec=$ids" / "$@"
}

# Replaces this shell with a process of the user $1 that lasts as long as the session's shell. The
# session's SIGHUP would not do: it may have come before this script got so far.
until_the_session_ends() {
    become "$1" tail "--pid=$$" -s 0.1 -f /dev/null
}

# Starts an sshd that only lets out what stock() lists. Arguments: the user
# that it runs as, the address and port, and its private key.
open_depot() {
    sshd=$(command -v sshd) || fail "it has no sshd in the usual folders"
    remove_own "$depot"
    mkdir -m 711 -- "$depot"
    (umask 077 && printf %s "$4" >"$depot/key")
    chown -- "$1" "$depot/key"
    # Without PAM, an sshd that can read /etc/shadow turns away a user whose password is locked.
    if [ "$(id -u -- "$1")" = 0 ]; then pam=yes; else pam=no; fi
    printf '%s\n' "ListenAddress $2" "Port $3" "HostKey $depot/key" "UsePAM $pam" \
        "AuthorizedKeysFile $depot/keys" 'AuthenticationMethods publickey' 'StrictModes no' \
        'PermitRootLogin forced-commands-only' 'PidFile none' 'MaxStartups 100' 'UseDNS no' \
        >"$depot/config"
    # Only root's sshd could let in any other user.
    [ "$pam" = no ] || echo "AllowUsers $1" >>"$depot/config"
    : >"$depot/log"
    # This shell holds the cluster's lock until the port is free again.
    (
        set +e
        trap 'kill "$server" "$watcher"; wait; remove_own "$depot"' EXIT
        trap exit TERM
        become "$1" "$sshd" -D -e -f "$depot/config" 9>&- &
        server=$!
        until_the_session_ends root 9>&- &
        watcher=$!
        wait "$watcher"
    ) </dev/null >/dev/null 2>>"$depot/log" &
    echo "$!" >"$depot/processes"
    for _ in $(seq 300); do
        ! grep -q '^Server listening' "$depot/log" || return 0
        ! grep -q '^Cannot bind' "$depot/log" || break
        sleep 0.01
    done
    cause=$(head -n 1 "$depot/log")
    close_depot
    fail "no sshd starts on port $3: $cause"
}

# Keeps stdin in a file without a name, so that not even a power cut leaves it behind, and prints
# a path to it. Arguments: the user, a folder on the right disk, the bytes that have to be free
# there, and the public key that may fetch it.
stock() {
    folder=$2
    until [ -d "$folder/" ]; do folder=${folder%/*}; done
    [ "$(($(stat -f -c '%a * %S' -- "$folder/")))" -ge "$3" ] || fail "$folder/ has too little room"
    # The folder may be etcd's, who could put a link in the place of any name in it.
    shelf=$folder/${depot##*/}
    remove_own "$shelf"
    mkdir -m 700 -- "$shelf"
    cd -P -- "$shelf" || exit
    [ "$(stat -c '%u %a' .)" = '0 700' ] || fail "$shelf has been replaced"
    (set -C && : >upload)
    # shellcheck disable=SC2094 # One descriptor fills it, and the other keeps it.
    exec 7>upload 6<upload
    chown -- "$1" upload
    chmod 400 upload
    rm upload
    cd / || exit
    remove_own "$shelf"
    cat >&7
    until_the_session_ends "$1" <&6 >/dev/null 2>&1 6<&- 7>&- 9>&- &
    echo "$!" >>"$depot/processes"
    echo "restrict,command=\"cat /proc/$!/fd/0\" $4" >>"$depot/keys"
    printf %s "/proc/$!/fd/0"
}

close_depot() {
    [ -f "$depot/processes" ] || return 0
    # shellcheck disable=SC2046 # They are numbers.
    kill $(cat "$depot/processes") || true
    for _ in $(seq 500); do
        exists "$depot" || return 0
        sleep 0.01
    done
    fail "the sshd of $depot/config does not end"
}

# The three that follow can stand for `cat` in the functions that receive a file.

unzipped() {
    gzip -dc
}

from_own_depot() {
    gzip -dc <"$stocked"
}

# What another host sends is trusted for nothing, not even for its size.
from_depot() (
    keys=/run/.fetch-${config##*/}.etcdctl-provision
    remove_own "$keys"
    trap 'remove_own "$keys"' EXIT
    mkdir -m 700 -- "$keys"
    umask 077
    printf %s "$fetch_key" >"$keys/key"
    echo "depot $depot_key" >"$keys/known"
    # It ends with the session, and in time for the controller to send the file itself.
    trap 'exit 1' HUP
    timeout --foreground 1200 \
        ssh -F /dev/null -nT -i "$keys/key" -o IdentitiesOnly=yes -o BatchMode=yes -o HostKeyAlias=depot \
        -o "UserKnownHostsFile=$keys/known" -o GlobalKnownHostsFile=/dev/null -o CheckHostIP=no \
        -o StrictHostKeyChecking=yes -o ConnectTimeout=2 -o ServerAliveInterval=5 \
        -o KexAlgorithms=curve25519-sha256 -c aes128-gcm@openssh.com \
        -l "$depot_user" -p "$depot_port" -- "$depot_address" | gzip -dc | head -c "$stocked_size"
)
