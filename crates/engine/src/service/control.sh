# shellcheck shell=sh disable=SC2154 # The caller sets config and unit, and files.sh sets staged.
# Starts and stops the member's unit.

# A unit of our name that was loaded from elsewhere is not ours to stop, unless it still runs a
# process that ours has started.
stop_member() {
    state=$(systemctl show -p FragmentPath -p ActiveState -p MainPID -- "$unit")
    case $state in
    *ActiveState=inactive*) ;;
    *FragmentPath=/etc/systemd/system/*) systemctl stop -- "$unit" ;;
    *FragmentPath=/*)
        pid=${state#*MainPID=}
        pid=${pid%%[!0-9]*}
        [ "$pid" != 0 ] || return 0
        environment=$(tr '\000' '\n' <"/proc/$pid/environ") || fail "cannot tell whose process $unit runs"
        case $environment in *PROVISION_GENERATION=*) systemctl stop -- "$unit" ;; esac
        ;;
    *) systemctl stop -- "$unit" ;;
    esac
}

hold_member() {
    # A hold with something in it is one that `maintain` would release.
    : >"$config/hold"
    flush "$config/hold" "$config"
    stop_member
}

hold_for_maintenance() {
    stage "$config/hold"
    echo maintain >"$staged"
    commit "$config/hold" root:root 644
    stop_member
}

halt_member() {
    stop_member
    if [ -f "/etc/systemd/system/$unit" ]; then set_enabled "$unit" disable; fi
}

kill_member() {
    systemctl kill --signal=KILL -- "$unit"
}

retire_member() {
    retire "$unit"
}

enable_member() {
    set_enabled "$unit" enable
}

# The folders in the arguments may have come from another installation of the host, with other
# user IDs. A member that runs is left alone.
start_member() {
    for folder; do
        if [ -d "$folder" ] && [ "$(stat -c %U -- "$folder")" != etcd ]; then
            chown -hR etcd:etcd -- "$folder"
        fi
    done
    systemctl start -- "$unit" || fail "systemd cannot start $unit"
}

# Arguments: the data directory, the WAL's folder, and the flags of the first start. It returns
# once there is a log, which is also when etcd answers the founder that starts next.
first_start() {
    if has_wal "$2"; then fail "$2 holds a log, which it did not when this was planned"; fi
    set_aside "$1/member" "$2"
    stage "$1/.first-start"
    printf '%s' "$3" >"$staged"
    commit "$1/.first-start" etcd:etcd 600
    start_member
    tries=0
    until has_wal "$2"; do
        tries=$((tries + 1))
        if [ "$tries" -gt 1500 ] || { [ $((tries % 25)) = 0 ] && ! systemctl -q is-active -- "$unit"; }; then
            # Without a log it has no vote.
            stop_member
            rm -f -- "$1/.first-start"
            has_wal "$2" || fail "etcd did not get as far as writing its log"
        fi
        sleep 0.02
    done
    mark had-wal
}

# A unit of Type=notify would keep systemctl waiting for as long as there is no quorum.
start_existing() {
    systemctl --no-block start -- "$unit"
    tries=0
    while [ "$(systemctl show -p MainPID -- "$unit")" = MainPID=0 ]; do
        tries=$((tries + 1))
        [ "$tries" -le 600 ] || fail "the old unit does not start"
        sleep 0.05
    done
}

# Arguments: docker or podman, a container, and its policy of restarts. Its unit may have removed it.
stop_container() {
    has_container "$1" "$2" || return 0
    case $3 in '' | no) ;; *) "$1" update --restart=no "$2" >/dev/null 9>&- ;; esac
    "$1" stop --time 30 "$2" >/dev/null 9>&- || ! has_container "$1" "$2"
}

restore_policy() {
    case $3 in '' | no) return 0 ;; esac
    ! has_container "$1" "$2" || "$1" update "--restart=$3" "$2" >/dev/null 9>&-
}

start_container() {
    "$1" start "$2" >/dev/null 9>&-
}

# Arguments: the signature of an etcd, and its database, which it keeps locked. The kubelet is left to
# end it, as only that shows that it knows the manifest to be gone.
await_end() {
    deadline=$(($(date +%s) + 90))
    while find_signed "$1" || { [ -f "$2" ] && ! flock -n "$2" true; }; do
        [ "$(date +%s)" -lt "$deadline" ] || fail "the old container does not stop, as when the kubelet of a static pod is down"
        sleep 0.05
    done
}

await_start() {
    deadline=$(($(date +%s) + 120))
    until find_signed "$1"; do
        [ "$(date +%s)" -lt "$deadline" ] || fail "the old container does not start"
        sleep 0.1
    done
}
