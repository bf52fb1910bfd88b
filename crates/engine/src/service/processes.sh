# shellcheck shell=sh
# Finds etcd's processes, whatever has started them.

# grep ends with 2 if a process has gone meanwhile.
etcd_pids() {
    names=$(grep -lsxE 'etcd([-_]?v?[0-9.]+)?' /proc/[0-9]*/comm) || [ "$?" -le 2 ] || return
    for found in $names; do
        found=${found#/proc/}
        echo "${found%/comm}"
    done
}

# Stays the same when a container is started again, and holds no secret.
signature_of() {
    {
        cat "/proc/$1/cmdline"
        grep -azE '^ETCD_(NAME|DATA_DIR|LISTEN_PEER_URLS)=' "/proc/$1/environ" | sort -z
    } 2>/dev/null | cksum
}

# Sets $signed to the ID of the process with the signature $1, if one runs.
find_signed() {
    candidates=$(etcd_pids) || exit
    for signed in $candidates; do
        [ "$(signature_of "$signed")" != "$1" ] || return 0
    done
    return 1
}

# In the place of see_service, for an etcd that is not the main process of a unit.
see_signed() {
    find_signed "$1" || return
    emit process '' ''
    emit service "MainPID=$signed
ActiveState=active"
}
