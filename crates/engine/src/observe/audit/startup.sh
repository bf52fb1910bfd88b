# shellcheck shell=sh disable=SC2154,SC2086 # leftovers.sh sets nl. Lists are split at line ends.
# Reads shells' start-up files, and what it takes to tell whether their lines still work.

program_dirs=/usr/local/sbin$nl/usr/local/bin$nl/usr/sbin$nl/usr/bin$nl/snap/bin$nl/usr/games$nl
[ -L /bin ] || program_dirs=$program_dirs/bin$nl/sbin$nl

tab=$(printf '\t')

# Sets $paths to those in the line $1, with $home filled in. It starts no process, as every run
# reads hundreds of such lines. The caller has turned off globbing.
# shellcheck disable=SC2016,SC2088 # These are the spellings to look for.
paths_at_home() {
    IFS='"'
    set -- $1
    IFS=''
    unquoted="$*" paths=''
    IFS=" $tab'\`\\;&|<>(=:,"
    for word in $unquoted; do
        case $word in
        '$HOME' | '$HOME/'*) base=$home word=${word#'$HOME'} ;;
        '${HOME}'*) base=$home word=${word#'${HOME}'} ;;
        '~' | '~/'*) base=$home word=${word#'~'} ;;
        /dev | /dev/* | /proc | /proc/* | /sys | /sys/*) continue ;;
        /[A-Za-z0-9._+@-]*) base='' ;;
        *) continue ;;
        esac
        word=${word%%[!A-Za-z0-9._+@/-]*}
        paths=$paths$base${word%"${word##*[!/]}"}$nl
    done
    IFS=$nl
}

# Arguments: a home folder, which is empty for the system's files, and the files that may be there.
see_startup_files() {
    home=$1 files=''
    shift
    for file; do
        case $file in *~ | *.bak | *.orig | *.dpkg-* | *.rpm*) continue ;; esac
        [ -f "$file" ] || continue
        # A home on NFS may be closed to root.
        [ ! -r "$file" ] || emit_file startup "$home" "$file"
        files=$files$file$nl
    done
    want "$files"
    sourced=''
    set -f
    for line in $(without_comments /dev/null $files); do
        case $line in */* | *'~'* | *HOME*) paths_at_home "$line" ;; *) continue ;; esac
        want "$paths"
        case $line in *[Pp][Aa][Tt][Hh]*) program_dirs=$program_dirs$paths ;; esac
        case " $line" in *[\ \;\&\\"$tab"].\ * | *[\ \;\&\\"$tab"]source\ *)
            for file in $paths; do [ ! -f "$file" ] || sourced=$sourced$file$nl; done
            ;;
        esac
    done
    [ -z "$sourced" ] || for line in $(without_comments $sourced | grep -ai path); do
        paths_at_home "$line"
        program_dirs=$program_dirs$paths
    done
    set +f
}

# Runs a program as sshd would for the account. What it leaves running must not hold us up.
as_account() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    timeout -s KILL 3 chroot --userspec="$uid:$gid" / sh -c 'cd "$1"; shift; exec env -i "$@"' sh "$home" \
        HOME="$home" USER="$account" LOGNAME="$account" SHELL="$shell" PATH="$PATH" LC_ALL=C "$@" \
        </dev/null 2>&1 9>&- | timeout 4 dd bs=1 count=65536 status=none | tr -d '\000'
}

see_account() {
    entry=$(getent passwd "$1") || return 0
    IFS=: read -r account _ uid gid _ home shell <<END
$entry
END
    home=${home%/}
    see_startup_files "$home" "$home/.profile" "$home/.bash_profile" "$home/.bash_login" \
        "$home/.bashrc" "$home/.bash_aliases" "$home"/.bashrc.d/* "$home/.bash_completion" \
        "$home/.zshenv" "$home/.zprofile" "$home/.zshrc" "$home/.zlogin" \
        "$home/.cshrc" "$home/.tcshrc" "$home/.login" \
        "$home/.config/fish/config.fish" "$home"/.config/fish/conf.d/*.fish
    program_dirs=$program_dirs$home/bin$nl$home/.local/bin$nl

    case ${shell##*/} in sh | dash | bash | ksh | zsh | fish | csh | tcsh) ;; *) return 0 ;; esac
    # SSH_CLIENT is what makes bash read .bashrc.
    printed=$(as_account SSH_CLIENT='127.0.0.1 0 22' "$shell" -c true)
    [ -n "$printed" ] || return 0
    trace=''
    if [ "${shell##*/}" = bash ]; then
        # shellcheck disable=SC2016 # bash expands these.
        trace=$(as_account "$shell" --norc -c 'PS4="+@\${BASH_SOURCE}:\${LINENO}@ "; set -x
            for rc in /etc/bash.bashrc ~/.bashrc; do [ ! -f "$rc" ] || . "$rc"; done' |
            sed -E 's/^\++(@[^@]*@) .*/+\1/')
    fi
    emit printed "$account" "$printed" "$trace"
}

# The argument is the account that we logged in as.
see_shells() {
    see_startup_files '' /etc/environment /etc/profile /etc/profile.d/*sh /etc/bash.bashrc /etc/bashrc \
        /etc/bash_completion.d/* /etc/zsh/zshenv /etc/zsh/zprofile /etc/zsh/zshrc /etc/zshenv \
        /etc/zprofile /etc/zshrc /etc/csh.cshrc /etc/csh.login /etc/fish/config.fish /etc/fish/conf.d/*.fish
    see_account root
    [ "$1" = root ] || see_account "$1"
    for dir in $(printf '%s' "$program_dirs" | sort -u); do
        [ -d "$dir" ] || continue
        emit programs "$dir" "$(cd "$dir" && for name in *; do [ ! -x "$name" ] || printf '%s\n' "$name"; done)"
    done
}
