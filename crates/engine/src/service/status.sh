# shellcheck shell=sh disable=SC2154 # The caller sets config and unit, and look sets seen.
# The state of the member's process, and what it takes to call its API.

see_service() {
    # A process may end between the two looks, and systemd may then have another.
    for attempt in first second last; do
        # One that is ending cannot be read, and stays the unit's until systemd has collected it.
        [ "$attempt" = first ] || sleep 0.3
        # The last two are for see_unit, as each call of systemctl is dear.
        look "the state of $unit" systemctl show -p MainPID -p ActiveState -p Job -p FragmentPath \
            -p UnitFileState -- "$unit" || return 0
        service=$seen
        pid=${service#*MainPID=}
        pid=${pid%%[!0-9]*}
        [ "${pid:-0}" != 0 ] || break
        if arguments=$(tr '\000' '\n' <"/proc/$pid/cmdline") &&
            generation=$(allowing 1 grep -aow 'PROVISION_GENERATION=[0-9a-f]*' "/proc/$pid/environ"); then
            emit process "$arguments" "$generation"
            break
        fi
        [ "$attempt" != last ] || emit unread "the command line and environment in /proc/$pid" ''
    done
    emit service "$service"
}

see_status() {
    # Without a sign of us, a unit of this name is somebody else's, and only an adoption asks after it.
    if [ ! -f "$config/record.json" ] && [ ! -L "$config/current" ] && [ "${1:-}" != adopting ]; then
        case $(ls -ld -- "$config/record.json" 2>&1) in
        *': No such file or directory') emit no-service ;;
        *) unread "$config/record.json" cat -- "$config/record.json" ;;
        esac
        return 0
    fi
    see_service
    promise_file flags "$config/current/flags"
    promise_file trust "$config/current/ca.pem"
    promise_file tls root "$config/tls/root.pem"
    promise_file tls root-key "$config/tls/root-key.pem"
    promise_file tls server-name "$config/tls/server-name"
    emit_promised
}

# Arguments: a process and a port. Until etcd is ready it accepts no connections, and they queue up.
# A busy member may have one waiting for an instant, so this looks twice. An overloaded one has a
# queue too, and is told by the connections that it has accepted, which have an inode.
see_listener() {
    for pause in 0.1 0; do
        if [ ! -e "/proc/$1/net/tcp" ]; then
            emit listener gone
            return 0
        fi
        sockets=$(grep -hE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$2") [0-9A-F:]+ 0A " "/proc/$1/net/"tcp*)
        case $? in
        0) ;;
        1)
            # A search that finds nothing counts only if one that has to find something does.
            grep -q local_address "/proc/$1/net/tcp" || exit
            emit listener none
            return 0
            ;;
        *) exit 1 ;;
        esac
        queues=$(printf '%s\n' "$sockets" | while read -r _ _ _ _ queue _; do printf %s "${queue#*:}"; done)
        case $queues in
        *[!0]*) sleep "$pause" ;;
        *)
            emit listener accepting
            return 0
            ;;
        esac
    done
    accepted=$(allowing 1 grep -hE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$2") [0-9A-F:]+ 01( +[^ ]+){5} +[1-9]" \
        "/proc/$1/net/"tcp*) || exit
    if [ -n "$accepted" ]; then emit listener accepting; else emit listener queueing; fi
}

# The connections that peers have made to the port $1.
see_streams() {
    streams=$(allowing 1 grep -hE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 01 " /proc/net/tcp*) || exit
    emit streams "$streams"
}
