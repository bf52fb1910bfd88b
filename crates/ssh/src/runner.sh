# shellcheck shell=sh
# The long-lived root shell. It reads these lines from stdin:
#
#   (empty)                  a heartbeat
#   run|stream ID SIZE LOCK  then SIZE bytes of script
#   feed|pour ID SIZE LOCK   the same, then the script's input in chunks
#   unlock ID
#
# and answers each request with  <ID> stdout <ID> stderr and [ID:status] <ID>.
#
# Scripts run in the background, so that heartbeats are heard meanwhile. A session ends with SIGHUP
# to the process group: scripts ignore it, and whatever waits on the controller dies of it.
# Scripts run in subshells and see the names defined here, hence the prefix.

# SIGCONT is the sign of life. Silence for 15 to 18 seconds means that the controller is gone.
_r_watch() {
    _r_silent=0
    trap '_r_silent=0' CONT
    while [ "$_r_silent" -lt 5 ] && kill -0 $$; do
        _r_silent=$((_r_silent + 1))
        sleep 3
    done
    kill -s HUP 0
}

# Copies chunks (a line with the size, then the bytes) until the size is 0.
_r_copy() {
    while read -r _r_size && [ "$_r_size" != 0 ]; do
        [ -z "$_r_size" ] || "_r_$_r_mode"
        kill -s CONT "$_r_watchdog"
    done
}

# What is left of a chunk must never be read as a request.
_r_pour() {
    dd bs=64k count="$_r_size" iflag=count_bytes,fullblock || kill -s HUP 0
}

# The second dd takes in a whole chunk before it writes. From then on we wait for the script, not
# for the controller, and the watchdog must not count.
_r_feed() {
    {
        _r_pour
        kill -s STOP "$_r_watchdog"
    } | dd bs="$_r_size" count=1 iflag=fullblock
}

# Once nobody listens, output is thrown away so that the script can finish. A stream may be
# endless, so there the pipe is closed instead.
_r_forward() {
    trap : HUP
    cat && return
    trap '' HUP
    [ "$_r_mode" = stream ] || cat >/dev/null
}

_r_job() {
    printf '<%s>' "$_r_id"
    {
        _r_report=$(
            exec 4>&1
            {
                (
                    exec 2>&4 3>&- 4>&-
                    [ "$_r_mode" != stream ] || trap : PIPE
                    eval "$_r_script"
                )
                printf '[%s:%s]' "$_r_id" "$?" >&4
            } | _r_forward >&3 4>&- 9>&-
        )
    } 3>&1
    trap - HUP
    exec 9>&-
    printf '<%s>%s<%s>' "$_r_id" "$_r_report" "$_r_id"
}

# Whoever can open the file can lock it, so only root may.
_r_open_lock() {
    exec 9>&-
    _r_lock=
    [ -d "${1%/*}/" ] || mkdir -p -- "${1%/*}"
    umask 077
    command exec 9>>"$1" && _r_lock=$1
    umask 022
}

# Called at the top of a script with the seconds to wait, the holder's text and a tag for refusals.
# The lock belongs to the open file, which the script shares with the long-lived shell.
_r_take_lock() {
    if [ -z "$_r_lock" ]; then
        printf '%sfailed cannot open %s' "$3" "$_r_path" >&2
        exit 1
    fi
    _r_cause=$(trap - HUP; exec flock -w "$1" 9 2>&1)
    case $?:$_r_cause in
        0:*) printf '%s\n' "$2" >"$_r_lock"; return ;;
        1:) printf '%sbusy ' "$3" >&2; cat -- "$_r_lock" >&2 ;;
        *) printf '%sfailed %s' "$3" "$_r_cause" >&2 ;;
    esac
    exit 1
}

_r_main() {
    exec 2>/dev/null 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
    cd / || exit
    umask 022
    unset OLDPWD
    export HOME=/root
    _r_lock=
    _r_last=
    _r_watch </dev/null >/dev/null &
    _r_watchdog=$!

    while read -r _r_mode _r_id _r_size _r_path; do
        kill -s CONT "$_r_watchdog"
        case $_r_mode in
            '') continue ;;
            run | stream | feed | pour) ;;
            unlock)
                # Closing alone would leave the lock with any daemon that a script started.
                [ -z "$_r_lock" ] || flock -u 9
                exec 9>&-
                _r_lock=
                printf '<%s><%s>[%s:0]<%s>' "$_r_id" "$_r_id" "$_r_id" "$_r_id"
                continue
                ;;
            *) break ;;
        esac

        _r_script=$(dd bs="$_r_size" count=1 iflag=fullblock)
        [ "${#_r_script}" = "$_r_size" ] || break
        [ -z "$_r_path" ] || [ "$_r_path" = "$_r_lock" ] || _r_open_lock "$_r_path"
        [ -z "$_r_last" ] || wait "$_r_last"
        _r_last=

        if [ "$_r_mode" = feed ] || [ "$_r_mode" = pour ]; then
            _r_copy 9>&- | {
                trap '' HUP
                exec 5<&0
                # The script may leave some of its input unread.
                { exec <&5 5<&-; _r_job; exec cat >/dev/null; } &
            }
        else
            trap '' HUP
            _r_job </dev/null &
            _r_last=$!
            trap - HUP
        fi
        _r_script=
    done
    kill -s HUP 0
}

_r_main
