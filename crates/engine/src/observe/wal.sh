# shellcheck shell=sh disable=SC2154 # look sets seen.
# Reads a member's write-ahead log, in pieces because most of a segment is empty.

see_segments() {
    look_at_paths "$1" list_quietly "$1"
    for segment in "$1"/*.wal; do
        [ ! -e "$segment" ] || emit segment "$segment"
    done
}

see_size() {
    look_at_paths "$1" stat -L --printf '2\0size\0%s\0' -- "$1"
}

# Whether a segment has anything but zeros from the piece $3 of the size $2 on.
see_rest() {
    # The last byte is dd's word that it has read to the end.
    count=$({ dd "if=$1" "bs=$2" "skip=$3" status=none && printf x; } | tr -d '\000' | wc -c)
    case $count in
    0) emit unread "$1" '' ;;
    1) ;;
    *) emit more ;;
    esac
}

# Arguments: a segment, the size of a piece, and which piece.
read_piece() {
    dd "if=$1" "bs=$2" "skip=$3" count=1 iflag=fullblock status=none
}
