# shellcheck shell=sh disable=SC2154 # The caller sets config and unit.
# The member's process, generations, certificates and data.

# A unit of our name that was loaded from elsewhere is not ours to stop.
stop_member() {
    state=$(systemctl show -p FragmentPath -p ActiveState -- "$unit")
    case $state in
    *ActiveState=inactive*) ;;
    *FragmentPath=/etc/systemd/system/*) systemctl stop -- "$unit" ;;
    *FragmentPath=/*) ;;
    *) systemctl stop -- "$unit" ;;
    esac
}

halt_member() {
    stop_member
    if [ -f "/etc/systemd/system/$unit" ]; then set_enabled "$unit" disable; fi
}

# restart also cuts short the pause before systemd's next attempt. The folders in the arguments
# may have come from another installation of the host, with other user IDs.
start_member() {
    for folder; do
        if [ -d "$folder" ] && [ "$(stat -c %U -- "$folder")" != etcd ]; then
            chown -hR etcd: -- "$folder"
        fi
    done
    systemctl restart -- "$unit" || fail "systemd cannot start $unit"
}

mark() {
    [ -e "$config/$1" ] || { : >"$config/$1" && flush "$config/$1" "$config"; }
}

unmark() {
    rm -f -- "$config/$1"
    flush "$config"
}

has_wal() {
    for segment in "$1"/*.wal; do
        if [ -f "$segment" ]; then return 0; fi
    done
    return 1
}

# Arguments: the data directory, the WAL's folder, and the flags of the first start. It returns
# once there is a log, which is also when etcd answers the founder that starts next.
first_start() {
    if has_wal "$2"; then fail "$2 holds a log, which it did not when this was planned"; fi
    stop_member
    set_aside "$1/member" "$2"
    stage "$1/.first-start"
    printf '%s' "$3" >"$staged"
    commit "$1/.first-start" etcd: 600
    start_member
    tries=0
    until has_wal "$2"; do
        tries=$((tries + 1))
        if [ "$tries" -gt 1500 ] || { [ $((tries % 25)) = 0 ] && ! systemctl -q is-active -- "$unit"; }; then
            stop_member
            rm -f -- "$1/.first-start"
            has_wal "$2" || fail "etcd did not get as far as writing its log"
        fi
        sleep 0.02
    done
    mark had-wal
}

set_aside() {
    for folder; do
        exists "$folder" || continue
        aside=$folder.aside-$(date -u +%Y%m%dT%H%M%S.%NZ)
        mv -T -- "$folder" "$aside"
        flush "${folder%/*}"
        echo "$aside"
    done
}

# rm takes a link away and does not follow it.
wipe_data() {
    [ -d "$1" ] || return 0
    rm -rf --one-file-system -- "$1/member" "$1/wal" "$1/wal.tmp" "$1/before-upgrade.db" \
        "$1/.first-start" "$1"/member.aside-* "$1"/wal.aside-* "$1"/.*.etcdctl-provision
}

# Whether the member's data or log is in the directory $1 or anywhere below, by whatever name.
holds_live_data() {
    [ -f "$config/current/flags" ] && [ -d "$1" ] || return 1
    inode=$(stat -L -c %d:%i -- "$1")
    sed -n 's/^--\(data\|wal\)-dir=//p' "$config/current/flags" | while IFS= read -r live; do
        for path in "$live" "$(readlink -m -- "$live")"; do
            while [ -n "$path" ]; do
                stat -L -c %d:%i -- "$path" 2>/dev/null || true
                path=${path%/*}
            done
        done
    done | grep -qxF "$inode"
}

# For a directory that the member has moved out of, and that may be the parent of its new one.
wipe_former_data() {
    holds_live_data "$1" || wipe_data "$1"
}

# The first of a move's two halves. The member is stopped, and its data is whole in the old place
# until the switch and in the new place from then on.
copy_data() {
    [ -d "${2%/*}" ] || install -d -o etcd -g etcd -m 700 -- "${2%/*}"
    stage "$2"
    # Hard links make a move within one file system instant.
    cp -alT -- "$1" "$staged" 2>/dev/null || { rm -rf -- "$staged" && cp -aT -- "$1" "$staged"; }
    sync
    rm -rf --one-file-system -- "$2"
    mv -T -- "$staged" "$2"
    relabel "$2"
    flush "${2%/*}"
}

# If the generation $3 has gone live, the member may have written to its data in the new place.
copy_data_back() {
    if [ "$(readlink "$config/current")" = "generations/$3" ]; then copy_data "$1" "$2"; fi
}

# What was set aside or kept in the directory $1 follows the data to $2.
carry_over() {
    for kept in "$1"/member.aside-* "$1"/wal.aside-* "$1/before-upgrade.db"; do
        if exists "$kept"; then mv -- "$kept" "$2/"; fi
    done
}

# Drops the generations that are neither live nor named.
prune_generations() {
    live=$(readlink "$config/current" || true)
    for folder in "$config"/generations/*; do
        case " $* ${live##*/} " in
        *" ${folder##*/} "*) ;;
        *) rm -rf -- "$folder" ;;
        esac
    done
}

# A stray file would change the digest that the launcher takes.
prune_folder() {
    folder=$1
    shift
    for file in "$folder"/*; do
        case " $* " in
        *" ${file##*/} "*) ;;
        *) rm -rf -- "$file" ;;
        esac
    done
}

# Arguments: a name, SHA-256 and text. The files gather in a new folder that only root can enter.
put_certificate() {
    [ -n "${folder:-}" ] || folder=$(mktemp -d -- "$config/tls.XXXXXX")
    printf '%s' "$3" >"$folder/$1" || fail "$folder/$1 could not be written in full"
    sums="${sums:-}$2  $1
"
}

# Arguments: an owner, a mode, and the names of the files that get them.
protect_certificates() (
    owner=$1 mode=$2
    shift 2
    cd -- "$folder" || exit
    chown -- "$owner" "$@"
    chmod "$mode" "$@"
)

# One rename switches certificates and keys together.
switch_certificates() {
    (cd -- "$folder" && printf '%s' "$sums" | sha256sum --check --status) ||
        fail "the certificates did not arrive intact"
    chmod 755 "$folder"
    relabel "$folder"
    flush "$folder"/* "$folder"
    if [ ! -L "$1" ] && [ -e "$1" ]; then rm -rf -- "$1"; fi
    put_link "$1" "${folder##*/}"
    for old in "$1".??????; do
        [ "$old" = "$folder" ] || rm -rf -- "$old"
    done
}
