# shellcheck shell=sh disable=SC2154 # The caller sets removal_marks, and files.sh sets staged.
# Clears what others have left. Each function may be run twice, and none follows a link.

# An etcd that has stopped no longer shows that it was in our way, or where its data is.
mark_for_removal() {
    printf '%s\n' "$@" >>"$removal_marks"
    flush "$removal_marks"
}

stop_foreign_unit() {
    case $(systemctl show -p ActiveState -- "$1") in
    *=inactive) ;;
    # A stop command whose program is gone fails, and the unit is down all the same.
    *) systemctl stop -- "$1" || ! systemctl -q is-active -- "$1" ;;
    esac
    systemctl --quiet --no-reload disable -- "$1" 2>/dev/null || true
    rm -f -- /etc/systemd/system/*.wants/"$1" /etc/systemd/system/*.requires/"$1"
}

# A unit that wraps the container may have removed it already.
remove_container() {
    has_container "$@" || return 0
    "$1" stop "$2" >/dev/null 9>&-
    "$1" rm "$2" >/dev/null 9>&- || ! has_container "$@"
}

# Whether the process $1 is still the one that started at the tick $2.
is_alive() {
    state=$(sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d ' ' -f 1,20)
    [ "${state#* }" = "$2" ] && [ "${state% *}" != Z ]
}

stop_process() {
    tries=0
    while is_alive "$1" "$2"; do
        case $tries in
        0) kill -s TERM "$1" || true ;;
        300) kill -s KILL "$1" || true ;;
        400) fail "the process $1 does not end" ;;
        esac
        tries=$((tries + 1))
        sleep 0.1
    done
}

require_no_link_above() {
    [ "$(readlink -m -- "${1%/*}/")" = "$(dirname -- "$1")" ] ||
        fail "$1 lies behind a link, which it did not when this was planned"
}

require_unused_data() {
    require_no_link_above "$1/member"
    for file in "$1/member/snap/db" "$1"/*.wal; do
        exists "$file" || continue
        # A busy host has more descriptors than a program takes arguments.
        for descriptor in /proc/[0-9]*/fd/*; do
            # shellcheck disable=SC3013 # Every sh on Linux has -ef.
            [ ! "$descriptor" -ef "$file" ] ||
                fail "a process still uses the data in $1; something may have started it again"
        done
    done
}

remove_leftover() {
    require_no_link_above "$1"
    rm -f -- "$1"
}

remove_if_empty() {
    require_no_link_above "$1"
    rmdir -- "$1" 2>/dev/null || true
}

forget_units() {
    reload_units
    for name; do systemctl reset-failed -- "$name" 2>/dev/null || true; done
}

# Arguments: a file, where its backup goes, its SHA-256, a program for sed, and the shell that
# reads the file, if one does.
disable_lines() {
    require_no_link_above "$1"
    if [ -L "$1" ] || [ "$(sha256sum <"$1")" != "$3  -" ]; then
        fail "$1 has changed since this was planned"
    fi
    stage "$1"
    cp -aT -- "$1" "$staged"
    sed -e "$4" -- "$1" >"$staged"
    if [ -n "$5" ] && HOME=/nonexistent "$5" -n "$1" >/dev/null 2>&1; then
        HOME=/nonexistent "$5" -n "$staged" || fail "$1 would no longer be valid, so it is left as it was"
    fi
    cp -aT --backup=numbered -- "$1" "$2"
    flush "$staged" "$2"
    mv -fT -- "$staged" "$1"
    flush "${1%/*}/"
}
