# shellcheck shell=sh
# How a script reports: a count, then that many fields, each ended by a NUL. What is absent gives
# no fact, and what cannot be read gives the fact `unread`, with what it is and why.

emit() {
    printf '%s\000' "$#" "$@"
}

# Arguments: what is read, and a command that has failed. It runs again, for its own words.
unread() {
    unread_what=$1
    shift
    emit unread "$unread_what" "$("$@" 2>&1 >/dev/null)"
}

# The same for a command that has yet to run, and whose output becomes $seen.
# shellcheck disable=SC2034 # The scripts that follow this one read it.
look() {
    look_what=$1
    shift
    seen=$("$@") && return 0
    seen=''
    unread "$look_what" "$@"
    return 1
}

# Runs a command that says "none" with the status $1.
allowing() {
    none=$1
    shift
    "$@" || [ "$?" = "$none" ]
}

# Like look, for a command on paths that may be missing, and whose output is passed on.
look_at_paths() {
    look_what=$1
    shift
    { complaints=$("$@" 2>&1 >&5); } 5>&1 && return 0
    printf '%s\n' "$complaints" | while IFS= read -r complaint; do
        case $complaint in
        *': No such file or directory' | *': Not a directory') ;;
        *) emit unread "$look_what" "$complaint" ;;
        esac
    done
}

list_quietly() {
    ls -lnAL -- "$@" >/dev/null
}

# The last argument is a file, whose text becomes the last field.
emit_file() {
    for emit_path; do :; done
    [ -f "$emit_path" ] || return 0
    printf '%s\000' "$(($# + 1))" "$@"
    { failed=$({ { head -c 262144 -- "$emit_path" || echo yes >&4; } | tr -d '\000' >&5 || echo yes; } 4>&1); } 5>&1
    printf '\000'
    [ -z "$failed" ] || unread "$emit_path" head -c 262144 -- "$emit_path"
}

# The same for a file of our own, whose text follows with the next emit_promised. One process then
# reads them all, where emit_file takes several for each.
promise_file() {
    for emit_path; do :; done
    if [ -f "$emit_path" ]; then
        if [ -s "$emit_path" ]; then emit promised text "$@"; else emit promised nothing "$@"; fi
        promised="${promised:-} $emit_path"
    elif [ -e "$emit_path" ]; then
        emit unread "$emit_path" 'it is not a regular file'
    fi
}

# In place of a count comes a word, then pairs of path and text, then an empty field.
# shellcheck disable=SC2086 # Our paths hold no spaces.
emit_promised() {
    [ -n "${promised:-}" ] || return 0
    printf 'texts\000'
    allowing 1 grep -aHZz -m 1 '' $promised
    failed=$?
    printf '\000'
    [ "$failed" = 0 ] || unread 'our files' grep -aHZz -m 1 '' $promised
    promised=''
}
