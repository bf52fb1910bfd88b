# shellcheck shell=sh
# Names the files that are to be copied, each with its place in the copy.

# Arguments: a member's folder of raft snapshots, and its WAL. The member may be running, and in
# this order no file refers to anything that a later one lacks.
see_data_files() {
    for file in "$1"/*.snap "$1/db"; do
        [ ! -f "$file" ] || emit file "$file" "/member/snap/${file##*/}"
    done
    for file in "$2"/*.wal; do
        [ ! -f "$file" ] || emit file "$file" "/member/wal/${file##*/}"
    done
}
