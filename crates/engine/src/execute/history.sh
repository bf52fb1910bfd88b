# shellcheck shell=sh disable=SC2154 # The caller sets config and history.
# Keeps the history of runs, on a host that has the cluster's record and on no other.

# Arguments: a name and its text.
keep_run() {
    [ -f "$config/record.json" ] || return 0
    [ -d "$history" ] || mkdir -m 700 -- "$history"
    printf '%s\n' "$2" >"$history/.part" || return
    mv -f -- "$history/.part" "$history/$1"
}

drop_runs() {
    for run; do
        shift
        set -- "$@" "$history/$run"
    done
    rm -f -- "$@"
}

tell_journal() {
    systemd-cat --identifier=etcdctl-provision
}

# The argument is the line for the journal if this run is killed, which the next one then writes.
begin_run() {
    [ ! -s "$history/pending" ] || tell_journal <"$history/pending"
    keep_run pending "$1"
}

end_run() {
    printf '%s\n' "$1" | tell_journal
    rm -f -- "$history/pending"
}

flush_run() {
    [ ! -f "$history/$1" ] || flush "$history/$1" "$history"
}
