# shellcheck shell=sh disable=SC2154 # The caller sets config, cluster and members.
# What the timer has saved on a host.

# Clusters may share the folder, and one's name may begin with another's. So a name that no member
# has any more counts only if the timer has noted it as this cluster's, or it has no hyphen.
is_own_snapshot() {
    name=${1##*/}
    case $name in "$cluster"-*-????????T??????Z.db) ;; *) return 1 ;; esac
    member=${name#"$cluster"-}
    member=${member%-*}
    case " $members " in *" $member "*) return 0 ;; esac
    note=${1%/*}/.$cluster-$member.cluster
    if [ -f "$note" ]; then
        [ "$(cat -- "$note")" = "$cluster" ]
    else
        case $member in *-*) return 1 ;; esac
    fi
}

# Arguments: the folder, the timer, and its schedule.
see_scheduled() {
    newest=$(stat -c %Y -- "$config/backup.env") || newest=''
    for snapshot in "$1"/*.db; do
        if [ ! -f "$snapshot" ] || ! is_own_snapshot "$snapshot"; then continue; fi
        facts=$(stat -c '%s %Y' -- "$snapshot")
        emit snapshot "$snapshot" "${facts% *}" "${facts#* }"
        [ -n "${found:-}" ] && [ "${facts#* }" -le "$newest" ] || newest=${facts#* }
        found=yes
    done
    # Snapshots outlive a reset, and the timer does not.
    [ -f "$config/backup.env" ] || return 0
    emit_file outcome "$config/backup.outcome"
    # Old systemd cannot work out when the next one was due.
    due=$(systemd-analyze calendar "--base-time=@$newest" -- "$3" | sed -n 's/^ *Next elapse: //p; s/^ *(in UTC): //p' | tail -n 1)
    emit timer "$(systemctl is-active -- "$2")" "$([ -z "$due" ] || date -d "$due" +%s)"
}
