# shellcheck shell=sh disable=SC2154 # The caller sets config, install and unit.
# Reads a host, and changes nothing.

see_system() {
    if [ ! -d /run/systemd/system ]; then
        echo "it does not run systemd" >&2
        exit 1
    fi
    read -r boot </proc/sys/kernel/random/boot_id
    # Containers on one kernel may share a boot ID, and clones a machine ID.
    emit system "$boot $(readlink /proc/self/ns/pid)" "$(uname -m)" "$(date +%s)"
    emit ipv4 "$(grep -B1 'host LOCAL' /proc/net/fib_trie)"
    emit_file ipv6 /proc/net/if_inet6
    emit mounts "$(cut -d ' ' -f 5 /proc/self/mountinfo)" "$(findmnt --fstab -rn -o TARGET)"
}

see_name() {
    emit resolved "$(timeout 5 getent ahosts "$1")"
}

see_installation() {
    promise_file record "$config/record.json"
    for mark in had-wal hold; do
        [ ! -e "$config/$mark" ] || emit mark "$mark"
    done
    for folder in "$install"/*; do
        [ ! -d "$folder" ] || emit installed "${folder##*/}"
    done
    for marker in "$config"/done/*; do
        [ -f "$marker" ] && read -r sum <"$marker" && emit command "${marker##*/}" "$sum"
    done
    if [ -d "$config/current" ]; then
        emit current "$(readlink "$config/current")" "$(readlink "$config/current/bin")"
        promise_file flags "$config/current/flags"
    fi
    for file in server server-key peer peer-key; do
        promise_file tls "$file" "$config/tls/$file.pem"
    done
    promise_file tls names "$config/tls/names"
    emit_promised
}

see_folders() {
    stat -L --printf '8\0stat\0%n\0%F\0%U\0%G\0%a\0%u\0%g\0' -- "$@"
}

see_paths() {
    stat --printf '8\0stat\0%n\0%F\0%U\0%G\0%a\0%u\0%g\0' -- "$@"
    for path; do
        [ ! -L "$path" ] || emit link "$path" "$(readlink -- "$path")"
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
    sha256sum -- "$@" | while read -r sum _; do
        sum=${sum#\\}
        emit sum "$1" "$sum"
        case $expected in
        *"$sum $1|"*) ;;
        *" $1|"*) [ "$(wc -c <"$1")" -gt 65536 ] || emit_file content "$1" ;;
        esac
        shift
    done
}

# A binary whose inode, size and times are as we left them is not read again.
see_binary() {
    [ -f "$1" ] && [ ! -L "$1" ] || return 0
    sum='' stamp=''
    [ ! -f "$config/stamps/$2" ] || read -r sum stamp <"$config/stamps/$2"
    emit installed-sum "$1" "$sum"
    if [ "$stamp" != "$(stat -c '%i %s %y %z' -- "$1")" ]; then
        sum=$(sha256sum <"$1")
    fi
    emit sum "$1" "${sum%% *}"
}

see_volume() {
    existing=$1
    while [ ! -d "${existing:-/}" ]; do existing=${existing%/*}; done
    emit volume "$1" "$(readlink -m -- "$1")" "$(stat -f -c '%a %S' -- "${existing:-/}")" \
        "$([ ! -d "$1" ] || stat -L -c %d:%i -- "$1")"
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        [ -e "$entry" ] || [ -L "$entry" ] || continue
        if [ -d "$entry/member/wal" ]; then nested=yes; else nested=no; fi
        emit entry "$1" "${entry##*/}" "$nested"
    done
}

# Every segment of a write-ahead log starts with the IDs of its member and cluster. A log that has
# outlived its member's data directory, $3, is no data to start on.
see_wal() {
    [ -f "$3/member/snap/db" ] || [ ! -e "$config/had-wal" ] || return 0
    for segment in "$2"/*.wal; do
        [ -f "$segment" ] || return 0
        emit wal "$1" "$(od -An -v -tx1 -N 128 -- "$segment")"
        return 0
    done
}

see_current_storage() {
    [ -f "$config/current/flags" ] || return 0
    data='' wal=''
    while IFS= read -r flag; do
        case $flag in
        --data-dir=*) data=${flag#*=} ;;
        --wal-dir=*) wal=${flag#*=} ;;
        esac
    done <"$config/current/flags"
    [ -n "$data" ] || return 0
    [ "$data" = "$1" ] || see_volume "$data"
    [ -z "$wal" ] || [ "$wal" = "$2" ] || see_volume "${wal%/*}"
    see_wal current "${wal:-$data/member/wal}" "$data"
}

see_user() {
    emit user "$1" "$(getent passwd "$1")"
}

see_unit() {
    if [ "$1" = "$unit" ] && [ -n "${service:-}" ]; then
        emit unit "$1" "$service"
    else
        emit unit "$1" "$(systemctl show -p FragmentPath -p UnitFileState -p ActiveState -- "$1")"
    fi
}

see_sysctl() {
    emit_file sysctl "$1" "$2"
}
