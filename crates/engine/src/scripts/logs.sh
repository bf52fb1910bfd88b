# shellcheck shell=sh
# Reads a member's write-ahead log, in pieces because most of a segment is empty.

# Arguments: the WAL's folder and the database.
see_log() {
    for segment in "$1"/*.wal; do :; done
    emit log "$segment" "$(stat -c %s -- "$2")"
}

# Arguments: a segment, the size of a piece, and which piece.
read_piece() {
    dd "if=$1" "bs=$2" "skip=$3" count=1 iflag=fullblock status=none
}
