# shellcheck shell=sh disable=SC2154 # The caller sets history.
# Reads the history of runs.

# An empty file is what a power cut leaves, and another host then has its content.
list_runs() {
    for run in "$history"/*; do
        [ ! -s "$run" ] || emit run "${run##*/}"
    done
    look_at_paths 'its history' list_quietly "$history"
}

see_runs() {
    for run; do
        promise_file entry "$run" "$history/$run"
    done
    emit_promised
}
