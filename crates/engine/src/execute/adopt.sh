# shellcheck shell=sh disable=SC2154 # The caller sets config and kept.
# Sets an old installation aside and puts it back. Each function may be run twice.

# The arguments are its files. Every one has a copy before the first is removed.
keep_existing_files() {
    [ -d "$kept" ] || mkdir -m 700 -- "$kept"
    for file; do
        if exists "$file"; then mirror "$file" "$kept$file"; fi
    done
    sync
}

# After a run that died halfway, a file that has a copy may be ours by now. That run's copies stand.
exit_if_kept() {
    [ -d "$kept" ] || return 0
    for file; do
        shift
        exists "$kept$file" || set -- "$@" "$file"
    done
    keep_existing_files "$@"
    exit
}

# Its file may be gone already.
retire() {
    set_enabled "$1" disable 2>/dev/null || true
    case $(systemctl show -p ActiveState -- "$1") in
    ActiveState=inactive) ;;
    *) systemctl stop -- "$1" ;;
    esac
    systemctl reset-failed -- "$1" 2>/dev/null || true
}

remove_if_no_drop_ins() {
    rmdir -- "$1" 2>/dev/null || true
}

# An etcd that ran as root has left root's files, whoever owns the folder.
give_data() {
    owner=$1
    shift
    chown -hR -- "$owner" "$@"
}

# Arguments: as for move_back, without the generation. An earlier run may have made the switch.
move_back_if_switched() {
    [ ! -L "$config/current" ] || move_back "$@" "$(basename "$(readlink "$config/current")")"
}

# Arguments: a folder that the data was to move to, and its directory.
drop_new_copy() {
    leave_old_copy "$@"
    rmdir -- "$2/member" 2>/dev/null || true
}

restore_existing_files() {
    for file; do
        if exists "$kept$file"; then mirror "$kept$file" "$file"; fi
    done
    sync
}
