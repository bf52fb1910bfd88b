# shellcheck shell=sh disable=SC2154 # The caller sets config, install and unit, and look sets seen.
# Reads a host, and changes nothing.

# The shell takes a failed test or pattern for a missing file, so see_searched looks at these again.
searched="$config $config/current $config/tls $config/requests $config/done $config/generations $config/originals $install"

see_system() {
    if [ ! -d /run/systemd/system ]; then
        echo "it does not run systemd" >&2
        exit 1
    fi
    read -r boot </proc/sys/kernel/random/boot_id || emit unread 'its boot ID' ''
    # Containers on one kernel may share a boot ID, and clones a machine ID.
    look 'its PID namespace' readlink /proc/self/ns/pid && emit machine "$boot $seen"
    look 'its architecture' uname -m && emit architecture "$seen"
    look 'its clock' date +%s && emit clock "$seen"
    look 'its addresses' grep -B1 'host LOCAL' /proc/net/fib_trie && emit ipv4 "$seen"
    look 'its mounts' cut -d ' ' -f 5,6 /proc/self/mountinfo && emit mounts "$seen"
    promise_file ipv6 /proc/net/if_inet6
    promise_file fstab /etc/fstab
}

see_name() {
    look "the address of $1" allowing 2 timeout 5 getent ahosts "$1" && emit resolved "$seen"
}

see_installation() {
    promise_file record "$config/record.json"
    for mark in had-wal hold; do
        [ ! -e "$config/$mark" ] || emit mark "$mark"
    done
    for folder in "$install"/*; do
        [ ! -e "$folder" ] || emit installed "${folder##*/}"
    done
    for original in "$config"/originals/*; do
        if [ -e "$original" ] || [ -L "$original" ]; then emit original "${original##*/}"; fi
    done
    for marker in "$config"/done/*; do
        promise_file command "${marker##*/}" "$marker"
    done
    if [ -d "$config/current" ]; then
        generation='' seen=''
        [ ! -L "$config/current" ] || look "$config/current" readlink "$config/current"
        generation=$seen seen=''
        [ ! -L "$config/current/bin" ] || look "$config/current/bin" readlink "$config/current/bin"
        emit current "$generation" "$seen"
    fi
    for file in server server-key peer peer-key; do
        promise_file tls "$file" "$config/tls/$file.pem"
    done
    promise_file tls names "$config/tls/names"
    promise_file ledger "$config/certificates.json"
    for role in server peer root; do
        for file in "$role.csr" "$role-key.pem" "$role.pem"; do
            promise_file request "$file" "$config/requests/$file"
        done
    done
    if [ -f "$config/revoked.crl" ]; then
        look "$config/revoked.crl" od -An -v -tx1 -- "$config/revoked.crl" && emit revoked "$seen"
    fi
    emit_promised
}

# shellcheck disable=SC1091 # It sets dir.
backup_dir() (
    . "$config/backup.env" && printf %s "$dir"
)

see_backup_dir() {
    [ ! -f "$config/backup.env" ] || { look "$config/backup.env" backup_dir && emit backup-dir "$seen"; }
}

see_folders() {
    look_at_paths 'a folder' stat -L --printf '8\0stat\0%n\0%F\0%U\0%G\0%a\0%u\0%g\0' -- "$@"
}

see_paths() {
    [ $# -gt 0 ] || return 0
    look_at_paths 'a file' stat --printf '8\0stat\0%n\0%F\0%U\0%G\0%a\0%u\0%g\0' -- "$@"
    for path; do
        [ ! -L "$path" ] || { look "$path" readlink -- "$path" && emit link "$path" "$seen"; }
    done
}

# The first argument lists the sums that files should have. One with another sum is sent along.
see_files() {
    expected=$1
    shift
    see_paths "$@"
    for path; do
        shift
        [ -L "$path" ] || [ ! -f "$path" ] || set -- "$@" "$path"
    done
    [ $# -gt 0 ] || return 0
    look 'a file' sha256sum -- "$@" || return 0
    printf '%s\n' "$seen" | while read -r sum _; do
        sum=${sum#\\}
        emit sum "$1" "$sum"
        case $expected in
        *"$sum $1|"*) ;;
        *" $1|"*) look "$1" stat -c %s -- "$1" && [ "$seen" -le 65536 ] && emit_file content "$1" ;;
        esac
        shift
    done
}

# A binary whose inode, size and times are as we left them is not read again. Without a stamp, it
# is installed again.
see_binary() {
    [ -f "$1" ] && [ ! -L "$1" ] || return 0
    sum='' stamp=''
    [ ! -f "$config/stamps/$2" ] || read -r sum stamp <"$config/stamps/$2"
    emit installed-sum "$1" "$sum"
    look "$1" stat -c '%i %s %y %z' -- "$1" || return 0
    if [ "$stamp" != "$seen" ]; then
        look "$1" sha256sum -- "$1" || return 0
        sum=${seen#\\}
    fi
    emit sum "$1" "${sum%% *}"
}

see_volume() {
    existing=$1 inode='' holds=''
    while [ ! -d "${existing:-/}" ]; do existing=${existing%/*}; done
    searched="$searched $1 $1/member/snap $1/member/wal $1/wal"
    [ ! -d "$1" ] || { look "$1" stat -L -c %d:%i -- "$1" && inode=$seen; }
    look "$1" readlink -m -- "$1" || return 0
    real=$seen
    look "the free space in $1" stat -f -c '%a %S' -- "${existing:-/}" || return 0
    [ ! -e "$1/member/snap/db" ] || holds=database
    for segment in "$1"/member/wal/*.wal "$1"/wal/*.wal; do
        [ ! -e "$segment" ] || holds="${holds% log} log"
    done
    emit volume "$1" "$real" "$seen" "$inode" "$holds"
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        [ -e "$entry" ] || [ -L "$entry" ] || continue
        if [ -d "$entry/member/wal" ]; then nested=yes; else nested=no; fi
        emit entry "$1" "${entry##*/}" "$nested"
    done
    above=$1
    while above=${above%/*} && [ -n "$above" ]; do
        # Only for our own members is the folder around a log theirs too.
        if [ -d "$above/member/snap" ] ||
            { [ -d "$above/wal" ] && grep -qsxF -- "--wal-dir=$above/wal" "${config%/*}"/*/current/flags; }; then
            look "$above" stat -L -c %d:%i -- "$above" && emit enclosed "$1" "$above" "$seen"
        fi
    done
}

# A member without its log is evicted, so ls has to agree that the folder $2 has no name like $3.
confirm_none() {
    if names=$(ls -- "$2" 2>&1); then
        ! printf '%s\n' "$names" | grep -qx "$3" || emit wal-unread "$1" "$2" 'two looks at it disagree'
        return 0
    fi
    case $names in
    *': No such file or directory' | *': Not a directory') ;;
    *) emit wal-unread "$1" "$2" "$names" ;;
    esac
}

# Every segment of a write-ahead log starts with the IDs of its member and cluster, and etcd may
# delete any but the last. A log that has outlived its member's data directory, $3, is no data to
# start on.
see_wal() {
    for segment in "$2"/*.wal; do :; done
    if [ ! -e "$3/member/snap/db" ] && [ ! -L "$3/member/snap/db" ] && [ -e "$config/had-wal" ]; then
        confirm_none "$1" "$3/member/snap" db
    elif [ ! -e "$segment" ] && [ ! -L "$segment" ]; then
        confirm_none "$1" "$2" '.*\.wal'
    elif [ ! -f "$segment" ]; then
        emit wal-unread "$1" "$segment" 'it is not a regular file'
    elif head=$(od -An -v -tx1 -N 128 -- "$segment"); then
        emit wal "$1" "$segment" "$head"
    else
        emit wal-unread "$1" "$segment" "$(od -An -N 128 -- "$segment" 2>&1 >/dev/null)"
    fi
}

see_current_storage() {
    [ -f "$config/current/flags" ] || return 0
    data='' wal=''
    while IFS= read -r flag || [ -n "$flag" ]; do
        case $flag in
        --data-dir=*) data=${flag#*=} ;;
        --wal-dir=*) wal=${flag#*=} ;;
        esac
    done <"$config/current/flags"
    emit storage "$data"
    [ -n "$data" ] || return 0
    [ "$data" = "$1" ] || see_volume "$data"
    [ -z "$wal" ] || [ "$wal" = "$2" ] || see_volume "${wal%/*}"
    see_wal current "${wal:-$data/member/wal}" "$data"
}

# The arguments are folders, which need not exist yet. Even root cannot write to a read-only mount.
see_writable() {
    for folder; do
        existing=$folder
        while [ ! -d "${existing:-/}" ]; do existing=${existing%/*}; done
        if [ -w "${existing:-/}" ]; then writable=yes; else writable=no; fi
        cd -P -- "${existing:-/}" && emit writable "$folder" "$writable" "$PWD"
    done
    cd / || return
}

see_user() {
    look "the user $1" allowing 2 getent passwd "$1" && emit user "$1" "$seen"
}

see_unit() {
    if [ "$1" = "$unit" ] && [ -n "${service:-}" ]; then
        emit unit "$1" "$service"
    elif look "the state of $1" systemctl show -p FragmentPath -p UnitFileState -p ActiveState -- "$1"; then
        emit unit "$1" "$seen"
    fi
}

# Some keys can only be written.
see_sysctl() {
    [ ! -r "$2" ] || emit_file sysctl "$1" "$2"
}

see_searched() {
    # shellcheck disable=SC2086 # Our paths hold no spaces.
    look_at_paths 'a folder' list_quietly $searched
}
