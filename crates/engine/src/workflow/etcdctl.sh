# shellcheck shell=sh disable=SC2154 # The caller sets config, pipes, user and password.
# Runs etcdctl in one session, with its stdin fed from another through the FIFOs in $pipes.
#
# Scripts ignore the SIGHUP that ends their session. These must not outlive it, so each takes the
# signal back.

make_pipes() {
    mkdir -m 700 -- "$pipes" && mkfifo -- "$pipes/input" "$pipes/end"
}

run_etcdctl() {
    trap 'kill "$holder" 2>/dev/null; rm -rf -- "$pipes"' EXIT
    cd "$HOME" 2>/dev/null || :

    # The holder keeps the input open between chunks, until end_input. Opening a FIFO for both
    # reading and writing does not wait for a partner.
    # shellcheck disable=SC2094
    exec 5<>"$pipes/input" 6<"$pipes/input"
    cat -- "$pipes/end" >&5 2>/dev/null 6<&- &
    holder=$!

    # etcdctl refuses to run if a flag's variable is set as well.
    (
        if [ -z "$user$password" ]; then exec env -i HOME="$HOME" PATH="$PATH" "$config/current/bin/etcdctl" "$@"; fi
        # Given to env, the password would be in an argv.
        for name in $(env | sed -n 's/^\(ETCDCTL_[A-Z0-9_]*\)=.*/\1/p'); do unset "$name"; done
        unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
        # etcdctl warns of a variable that is empty.
        [ -z "$user" ] || export ETCDCTL_USER="$user"
        [ -z "$password" ] || export ETCDCTL_PASSWORD="$password"
        exec "$config/current/bin/etcdctl" "$@"
    ) <&6 5>&- 6<&- &
    etcdctl=$!
    exec 5>&- 6<&-

    # On SIGTERM etcdctl gives back a lock or a leadership. A session may get SIGHUP twice.
    trap 'trap "" HUP; kill "$etcdctl"' HUP
    wait "$etcdctl"
}

feed_input() {
    trap - HUP
    cat >"$pipes/input"
}

end_input() {
    trap - HUP
    : >"$pipes/end"
}
