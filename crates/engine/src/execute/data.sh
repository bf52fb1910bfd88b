# shellcheck shell=sh disable=SC2154 # The caller sets config, and files.sh sets staged.
# A member's data: where it is kept when it goes out of use, how it moves, and how it is deleted.

has_wal() {
    for segment in "$1"/*.wal; do
        if [ -f "$segment" ]; then return 0; fi
    done
    return 1
}

# Arguments: a folder, and the start of its new name.
keep_as() {
    kept_as=$2-$(date -u +%Y%m%dT%H%M%S.%NZ)
    mv -T -- "$1" "$kept_as"
    flush "${kept_as%/*}"
}

set_aside() {
    for folder; do
        exists "$folder" || continue
        keep_as "$folder" "$folder.aside"
        echo "$kept_as"
    done
}

mend_permissions() {
    chown -hR etcd:etcd -- "$@"
    chmod -R u+rwX -- "$@"
}

# The only function that deletes data. Arguments: what goes, the directory that it is in, and for
# what has been carried elsewhere, its name.
# rm takes a link away and does not follow it.
delete_data() {
    [ -d "$2" ] || return 0
    case $1 in
    all)
        set -- "$2/member" "$2/wal" "$2/wal.tmp" "$2"/before-upgrade.db* "$2/.first-start" \
            "$2"/member.aside-* "$2"/wal.aside-* "$2"/snap.moved-* "$2"/wal.moved-* \
            "$2"/.*.etcdctl-provision
        ;;
    old-copies) set -- "$2"/snap.moved-* "$2"/wal.moved-* ;;
    carried) set -- "$2/$3" ;;
    foreign) set -- "$2/member" "$2"/????????????????-????????????????.wal "$2"/[01].tmp ;;
    *) fail "$1 is no kind of data" ;;
    esac
    rm -rf --one-file-system -- "$@"
}

# Arguments: the member's two folders, then those that they are to be copied to.
# shellcheck disable=SC3013 # Every sh on Linux has -ef.
clear_the_way() {
    member=$1 log=$2
    shift 2
    for place; do
        if [ "$place" -ef "$member" ] || [ "$place" -ef "$log" ]; then
            fail "$place is the member's data under another name"
        fi
        rmdir -- "$place" 2>/dev/null || set_aside "$place"
    done
}

# The member is stopped. Its data is whole in $1 until the switch, and in $2 from then on.
copy_data() {
    ! exists "$2" || fail "$2 is in the way of the data"
    [ -d "${2%/*}" ] || install -d -o etcd -g etcd -m 700 -- "${2%/*}"
    copy_durably "$1" "$2"
}

copy_durably() {
    stage "$2"
    # Hard links make a move within one file system instant.
    cp -alT -- "$1" "$staged" 2>/dev/null || { remove_own "$staged" && cp -aT -- "$1" "$staged"; }
    sync
    mv -T --backup=numbered -- "$staged" "$2"
    relabel "$2"
    flush "${2%/*}"
}

# Puts the folder $1 where no member starts on it, in the directory $2, until the move is finished.
leave_old_copy() {
    ! exists "$1" || keep_as "$1" "$2/${1##*/}.moved"
}

# Arguments: the new folder, the old one, the directory of the old copy, and the new generation.
# If that has gone live, the member may have voted with the new folder, which then has to come back.
move_back() {
    live=$(readlink "$config/current")
    [ "$live" = "generations/$4" ] || return 0
    leave_old_copy "$2" "$3"
    for copy in "$3/${2##*/}".moved-*; do :; done
    # A copy that is still the same saves the room for another.
    if ours=$(cd -- "$1" && cksum -- *) && theirs=$(cd -- "$copy" && cksum -- *) &&
        [ "$ours" = "$theirs" ]; then
        mv -T -- "$copy" "$2"
    else
        copy_data "$1" "$2"
    fi
}

# What was set aside or kept in the directory $1 follows the data to $2, and the log to $3.
# shellcheck disable=SC3013 # Every sh on Linux has -ef.
carry_over() {
    for entry in "$1"/member.aside-* "$1"/wal.aside-* "$1"/before-upgrade.db*; do
        case ${entry##*/} in
        wal.*) to=$3 ;;
        *) to=$2 ;;
        esac
        if exists "$entry" && [ ! "$1" -ef "$to" ]; then
            # From one file system to another, mv would delete it before the copy is on disk.
            copy_durably "$entry" "$to/${entry##*/}"
            delete_data carried "$1" "${entry##*/}"
        fi
    done
}

# The same, with whatever else of etcd's is in $1. The member serves from $2 and the log in $4.
# shellcheck disable=SC3013
vacate() {
    if [ ! -d "$2/member" ] || [ ! -d "$4" ]; then fail "the member's data is not in $2"; fi
    if [ -d "$1/member" ] && [ ! "$1/member" -ef "$2/member" ]; then
        rmdir -- "$1/member" 2>/dev/null || set_aside "$1/member" >/dev/null
    fi
    if has_wal "$1/wal" && [ ! "$1/wal" -ef "$4" ]; then set_aside "$1/wal" >/dev/null; fi
    carry_over "$1" "$2" "$3"
    [ "$1" -ef "$2" ] || [ "$1" -ef "$3" ] || remove_own "$1"/.*.etcdctl-provision
    sync
}
