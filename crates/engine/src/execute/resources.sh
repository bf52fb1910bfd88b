# shellcheck shell=sh disable=SC2154 # The caller sets config, and files.sh sets staged.
# Makes and undoes the resources of playbooks. Each function may be run twice.

# shadow's tools keep the previous state in files such as /etc/passwd-, where an account that we
# have removed would live on.
# shellcheck disable=SC2086 # The lists hold only those names.
keeping_account_backups() {
    present='' absent=''
    for file in /etc/passwd- /etc/shadow- /etc/group- /etc/gshadow- /etc/subuid- /etc/subgid-; do
        if exists "$file"; then present="$present $file"; else absent="$absent $file"; fi
    done
    if exists "$config/accounts"; then remove_own "$config/accounts"; fi
    mkdir -p -- "$config/accounts"
    [ -z "$present" ] || cp -a -- $present "$config/accounts/"
    status=0
    "$@" || status=$?
    if [ -n "$present" ]; then
        flush "$config"/accounts/*
        mv -f -- "$config"/accounts/* /etc/
        relabel $present
    fi
    remove_own "$config/accounts"
    [ -z "$absent" ] || rm -f -- $absent
    return "$status"
}

# Each cluster has a lock of its own, and the accounts are the whole host's.
lock_accounts() {
    (umask 077 && : >>/run/etcdctl-provision-accounts.lock)
    exec 8>>/run/etcdctl-provision-accounts.lock
    flock -w 60 8 || fail "the run of another cluster does not let go of the accounts"
}

# The comment marks the account as ours, which a second cluster on the host needs to know.
put_user() (
    lock_accounts
    if getent passwd "$1" >/dev/null; then return 0; fi
    if getent group "$1" >/dev/null; then group=--gid=$1; else group=--user-group; fi
    shell=$(command -v nologin || echo /bin/false)
    keeping_account_backups useradd --system "$group" --no-create-home --no-log-init \
        --home-dir "$2" --shell "$shell" --comment "etcdctl-provision ${group%%=*}" -- "$1"
)

# The lock is kept until the script ends, and an uninstall has removed its record. Two clusters that
# go at once would otherwise each leave the user to the other.
remove_user() {
    lock_accounts
    entry=$(getent passwd "$1") || return 0
    for record in "${config%/*}"/*/record.json; do
        if [ "$record" != "$config/record.json" ] && [ -f "$record" ] &&
            tr -d ' \n' <"$record" | grep -qF "\"kind\":\"user\",\"name\":\"$1\""; then
            return 0
        fi
    done
    case $entry in
    *':etcdctl-provision --user-group:'*) keeping_account_backups remove_user_and_group "$1" ;;
    *':etcdctl-provision --gid:'*) keeping_account_backups remove_user_alone "$1" ;;
    esac
}

remove_user_and_group() {
    userdel -- "$1" || return
    if getent group "$1" >/dev/null; then groupdel -- "$1"; fi
}

# userdel takes a user's group of the same name along, unless it is not the user's own.
remove_user_alone() {
    usermod --gid 0 -- "$1" && userdel -- "$1" 2>/dev/null
}

# Whether a member of any of our clusters keeps its data further down.
leads_to_data() {
    grep -qsF -e "--data-dir=$1/" -e "--wal-dir=$1/" -- "${config%/*}"/*/current/flags
}

put_directory() {
    if [ "$2 $3" = 'root:root 00700' ] && leads_to_data "$1"; then
        fail "closing $1 would shut a member out of its data in there; choose another folder"
    fi
    mkdir -p -- "$1"
    chown -- "$2" "$1"
    chmod "$3" "$1"
    relabel "$1"
}

# Without an owner and mode to restore, the directory is ours, and goes if it is empty.
remove_directory() {
    [ -d "$1" ] || return 0
    # Whoever owns it next, a member keeps the way to its data.
    passable=0
    if leads_to_data "$1"; then passable=1 && chmod o+x -- "$1"; fi
    if [ $# -gt 1 ]; then
        chown -- "$2" "$1"
        chmod "$(printf %05o $(($3 | passable)))" "$1"
    elif [ -L "$1" ] || ! rmdir -- "$1" 2>/dev/null; then
        # Another cluster may have been the last in it just now.
        chown 0:0 -- "$1" || ! exists "$1"
    fi
}

# Arguments: a path, and where its original is kept.
save_original() {
    exists "$2" || mirror "$1" "$2"
}

# With a second argument, the path had an original; if none is kept, it was never replaced.
remove_file() {
    rm -f -- "${1%/*}/.${1##*/}.etcdctl-provision"
    if [ $# -eq 1 ]; then
        rm -f -- "$1"
    elif exists "$2"; then
        mirror "$2" "$1"
        rm -f -- "$2"
    fi
}

# Arguments: how to ask $staged for its version, and the line that it has to answer with.
check_version() {
    chmod 700 "$staged"
    said=$(timeout 20 "$staged" "$1" 2>&1 </dev/null 9>&-) || fail "it does not run here: $said"
    printf '%s\n' "$said" | grep -qixF "$2" ||
        fail "it should say \"$2\" and says \"$(printf '%s\n' "$said" | head -n 1)\""
}

stamp_binary() {
    [ -d "$config/stamps" ] || mkdir -- "$config/stamps"
    printf '%s %s\n' "$3" "$(stat -c '%i %s %y %z' -- "$1")" >"$config/stamps/$2"
    flush "$config/stamps/$2"
}

# systemd runs from what it has loaded, so this follows any change to a file of its own.
reload_units() {
    systemctl daemon-reload
}

# enable and disable would reload every unit by themselves; one reload at the end is enough.
set_enabled() {
    systemctl --quiet --no-reload "$2" -- "$1"
}

# systemctl says only where to look for the cause.
restart_unit() {
    systemctl restart -- "$1" 2>/dev/null && return 0
    journalctl --sync 2>/dev/null || true
    journalctl --quiet --no-pager --output=cat --lines=10 --unit="$1" >&2 || true
    fail "$1 does not start"
}

remove_unit() {
    state=$(systemctl show -p LoadState -p ActiveState -- "$1")
    case $state in
    *ActiveState=inactive*) ;;
    *) systemctl stop -- "$1" ;;
    esac
    case $state in
    *LoadState=not-found*) ;;
    *) set_enabled "$1" disable ;;
    esac
    # The link outlives a unit file that somebody deleted by hand.
    rm -f -- /etc/systemd/system/*.wants/"$1"
    systemctl reset-failed -- "$1" 2>/dev/null || true
}

set_sysctl() {
    printf '%s\n' "$2" >"$1"
}

# In a shell of its own, our functions cannot stand in for programs of the same name. A daemon that
# a command leaves behind must not keep our lock.
# Further arguments are NAME=VALUE. export is built in, so they are in no argv. Nor is the command,
# as every user of the host can read one.
run_command() {
    # shellcheck disable=SC2016 # The new shell expands it.
    (cd / && export_variables "$@" &&
        provision_command=$1 sh -ec 'eval "unset provision_command; $provision_command"') </dev/null 8>&- 9>&- >&2
}

export_variables() {
    shift
    [ $# -eq 0 ] || export "${@?}"
}

undo_command() {
    [ -f "$1" ] || return 0
    run_command "$2" || fail "a task's undo failed; to go on without it, remove $1"
    rm -f -- "$1"
}

# The key may have gone with its module, or never have been ours to change.
restore_sysctl() {
    [ ! -f "$1" ] || [ "$(cat "$1")" = "$2" ] || set_sysctl "$1" "$2"
}
