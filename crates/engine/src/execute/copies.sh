# shellcheck shell=sh disable=SC2154 # look sets seen.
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

# A larger file is a program, which can be had again. What a link leads to is not removed with it.
see_small_files() {
    for file; do
        if [ -L "$file" ] || [ ! -f "$file" ]; then continue; fi
        look "$file" stat -c %s -- "$file" || continue
        [ "$seen" -gt 1048576 ] || emit file "$file" "$file"
    done
}
