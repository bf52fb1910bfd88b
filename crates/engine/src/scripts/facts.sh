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

# The same for a file of our own, whose text follows with the next emit_promised. One process then
# reads them all, where emit_file takes two for each.
promise_file() {
    for emit_path; do :; done
    [ -f "$emit_path" ] || return 0
    emit promised "$@"
    promised="${promised:-} $emit_path"
}

# In place of a count comes a word, then pairs of path and text, then an empty field.
emit_promised() {
    [ -n "${promised:-}" ] || return 0
    printf 'texts\000'
    # shellcheck disable=SC2086 # Our paths hold no spaces.
    grep -asHZz -m 1 '' $promised
    printf '\000'
    promised=''
}
