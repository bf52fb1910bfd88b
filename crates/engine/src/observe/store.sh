# shellcheck shell=sh disable=SC2154 # look sets seen.
# Looks into the files of a member, which may be running.

# The host follows the newer of a database's two headers itself, as the page that it names is soon
# used for something else.
read_root_page() {
    size=$(od -An -tu4 -j24 -N4 -- "$1") || exit
    # Of each header: the root page, a sequence, the free list, the size and the transaction.
    headers=$(od -An -v -tu8 -j32 -N40 -- "$1" && od -An -v -tu8 -j$((size + 32)) -N40 -- "$1") || exit
    # shellcheck disable=SC2086 # They are numbers.
    set -- "$1" $headers
    root=$2
    [ "$6" -gt "${11}" ] || root=$7
    dd "if=$1" "bs=$((size))" "skip=$root" count=1 iflag=fullblock status=none
}

# The keys of the v2 API are under /1 in the store that a raft snapshot holds.
see_v2_store() {
    look "$1" list_quietly "$1" || return 0
    for newest in "$1"/*.snap; do :; done
    [ -e "$newest" ] || return 0
    emit raft-snapshot "$newest"
    look "$newest" allowing 1 grep -alF '"Path":"/1/' -- "$newest"
    [ -z "$seen" ] || emit v2 "$newest"
}

# In a request to the v2 API, a tag and a length lie between the method and the path.
see_v2_requests() {
    for segment in "$1"/*.wal; do
        [ -e "$segment" ] || continue
        look "$segment" allowing 1 grep -alzE "(PUT|POST|DELETE|QGET)$(printf '\032').{1,2}/1" -- "$segment"
        [ -z "$seen" ] || emit v2-suspect "$segment"
    done
}
