# shellcheck shell=sh
# How a script reports: a count, then that many fields, each ended by a NUL.

emit() {
    printf '%s\000' "$#" "$@"
}

# The last argument is a file, whose text becomes the last field. A missing file gives no fact.
emit_file() {
    for emit_path; do :; done
    [ -f "$emit_path" ] || return 0
    printf '%s\000' "$(($# + 1))" "$@"
    tr -d '\000' <"$emit_path" | head -c 262144
    printf '\000'
}
