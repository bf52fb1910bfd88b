# shellcheck shell=sh disable=SC2154 # The caller sets config.
# Reads a host's disks and its member's journal.

# The directory $1, or else the nearest above it that exists.
nearest() {
    existing=$1
    while [ ! -d "${existing:-/}" ]; do existing=${existing%/*}; done
    echo "${existing:-/}"
}

see_file_system() {
    emit file-system "$1" "$(stat -f -c %T -- "$(nearest "$1")")"
}

# Times 20 small synchronous writes to a file that has lost its name before the first.
time_writes() {
    folder=$(nearest "$1")
    # An overlay would keep a copy of the folder for good.
    [ "$(stat -f -c %T -- "$folder")" != overlayfs ] || return 0
    [ "$(stat -c %d /var/tmp)" != "$(stat -c %d -- "$folder")" ] || folder=/var/tmp
    file=$(mktemp -- "$folder/.XXXXXXXX.etcdctl-provision") || return 0
    # shellcheck disable=SC2094 # The file is removed while it is open, on purpose.
    {
        rm -f -- "$file"
        # On an interrupt dd still says how far it got.
        emit writes "$(timeout -s INT 1 dd if=/dev/zero of=/dev/fd/7 bs=2300 count=20 oflag=dsync 2>&1)"
    } 7>>"$file"
}

# By identifier, since the journal cannot tell the unit of a process that is already gone.
see_journal() {
    set -- journalctl --quiet --no-pager --all -o cat "SYSLOG_IDENTIFIER=$1"
    emit journal "$("$@" -n 300 | cut -c -2000)"
    # A bootstrap or a restore holds elections of its own, and ends by writing the record.
    since=$(($(date +%s) - 600))
    written=$(stat -c %Y -- "$config/record.json" 2>/dev/null)
    [ "${written:-0}" -lt "$since" ] || since=$written
    emit elections "$("$@" "--since=@$since" | grep -oE 'received MsgTimeoutNow|became leader at term')"
}
