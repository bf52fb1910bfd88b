# shellcheck shell=sh
# What a member would replay if it started now.

# Every start of 3.5 logs a write to the v2 store. A WAL that cannot be searched may hold one.
see_v2_entries() {
    grep -qszF -e /0/members/ -e /0/version -- "$1"/*.wal
    [ "$?" = 1 ] || emit v2-entries
}

see_raft_snapshots() {
    for snapshot in "$1"/*.snap; do
        emit raft-snapshot "${snapshot##*/}"
    done
}
