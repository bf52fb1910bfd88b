# shellcheck shell=sh disable=SC2154 # The caller sets config and unit, and look sets seen.
# Why a member does not run on its data.

# Arguments: the journal's identifier, the member's snap folder and its WAL's folder.
see_last_words() {
    look "the state of $unit" systemctl show -p ActiveState -p Result -- "$unit" || return 0
    now=$(date +%s)
    # What etcd said before its data was replaced or mended is about other files. One that keeps
    # exiting changes its files itself, and has spoken a moment ago.
    case $seen in
    *=inactive* | *=failed*) since=0 changes=$(stat -c %Z -- "$config/had-wal" "$2"/* "$3"/*.wal 2>/dev/null) ;;
    *)
        since=$((now - 600)) changes=$(stat -c %Z -- "$config/had-wal" 2>/dev/null)
        emit supervised "$seen"
        ;;
    esac
    for change in $changes; do
        [ "$change" -lt "$since" ] || since=$((change + 1))
    done
    lately=$((now - 5))
    journalctl --sync 2>/dev/null
    if [ "$since" -lt "$lately" ]; then
        emit earlier "$(turning_points "$1" "--since=@$since" "--until=@$lately")"
        since=$lately
    fi
    emit lately "$(turning_points "$1" "--since=@$since")"
}

turning_points() {
    identifier=$1
    shift
    journalctl --quiet --no-pager --all -o cat -n 3000 "$@" "SYSLOG_IDENTIFIER=$identifier" |
        grep -aE -e 'starting an etcd server|now serving peer|published local member|permanently removed' \
            -e '"level":"(fatal|d?panic)"|^panic|^fatal error|^unexpected fault|^go.etcd.io/bbolt' | cut -c -8000
}

# Root may write wherever the file system lets anybody.
see_read_only() {
    for folder; do
        [ ! -d "$folder" ] || [ -w "$folder" ] || emit read-only "$folder"
    done
}

# The launcher takes a log that it may not read for none, so etcd may never get to speak of it.
# Arguments: the member's folder and its WAL's folder.
see_permissions() {
    stat -L -c '%U %A %n' -- "$1" "$1/snap" "$1/snap/db" "$2" "$2"/*.wal 2>/dev/null | while read -r owner mode path; do
        case "$owner $mode" in
        'etcd drwx'* | 'etcd -rw'*) ;;
        *) emit closed "$path has the owner $owner and the mode $mode" ;;
        esac
    done
}
