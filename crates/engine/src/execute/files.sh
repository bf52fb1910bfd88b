# shellcheck shell=sh disable=SC2154 # The caller sets config and install.
# Writes files so that a reader, or a reboot, sees the old one or the new one and nothing between.
set -eu

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# Old coreutils cannot sync one file.
flush() {
    sync -- "$@" 2>/dev/null || sync
}

relabel() {
    if command -v restorecon >/dev/null; then restorecon -R "$@" || true; fi
}

exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

# Deletes what is in our installation, or has the name of one of our temporary files.
remove_own() {
    for own; do
        case $own in
        */.. | */../*) fail "$own is not ours to delete" ;;
        "$config" | "$config"/* | "$install" | "$install"/* | */.*.etcdctl-provision)
            rm -rf --one-file-system -- "$own"
            ;;
        # The binaries of an earlier install_dir, unless that is today's under another name.
        */etcdctl-provision/"${config##*/}")
            # shellcheck disable=SC3013 # Every sh on Linux has -ef.
            [ "$own" -ef "$install" ] || rm -rf --one-file-system -- "$own"
            ;;
        *) fail "$own is not ours to delete" ;;
        esac
    done
}

# Sets $staged to an unused name beside $1, which is removed again if the script fails.
stage() {
    staged=${1%/*}/.${1##*/}.etcdctl-provision
    [ -d "${1%/*}/" ] || mkdir -p -- "${1%/*}"
    if exists "$staged"; then remove_own "$staged"; fi
    trap '! exists "$staged" || remove_own "$staged"' EXIT
}

# Puts $staged at the path $1, with the owner $2 and the mode $3.
commit() {
    # shellcheck disable=SC3067 # Every sh on Linux has -O and -G, which save a process.
    { [ "$2" = root:root ] && [ -O "$staged" ] && [ -G "$staged" ]; } || chown -- "$2" "$staged"
    chmod "$3" "$staged"
    flush "$staged"
    mv -fT -- "$staged" "$1"
    relabel "$1"
    flush "${1%/*}/"
}

# Arguments: path, owner, mode, SHA-256, text. printf is built in, so the text is in no argv.
put_file() {
    stage "$1"
    umask 077
    printf '%s' "$5" >"$staged"
    umask 022
    [ "$(sha256sum <"$staged")" = "$4  -" ] || fail "$1 did not arrive intact"
    commit "$1" "$2" "$3"
}

# With this status the controller tries a plainer way, if there is one.
not_arrived() {
    printf '%s\n' "$*" >&2
    exit 75
}

# Fills $staged, for the path $1, from stdin or else from the function of depot.sh in $arrival.
take() {
    stage "$1"
    (umask 077 && "${arrival:-cat}" >"$staged") || not_arrived "$1 could not be written in full"
}

# The same for $3 bytes with the SHA-256 $2.
receive() {
    stage "$1"
    sum=$(umask 077 && "${arrival:-cat}" | tee -- "$staged" | sha256sum)
    [ "$(stat -c %s -- "$staged")" = "$3" ] || not_arrived "$1 did not arrive in full, or could not be written"
    [ "$sum" = "$2  -" ] || not_arrived "$1 did not arrive intact"
}

# What has lain in a depot may have been forged, and only its SHA-256 will do.
is_relayed() {
    case ${arrival:-} in from_*) ;; *) return 1 ;; esac
}

# Like receive with the CRC $4, for a controller that has checked the SHA-256 itself. SSH guards the way
# here, so what is left to catch is an accident, and sha256sum would take longer than the upload.
receive_quickly() {
    if is_relayed; then
        receive "$@"
    else
        take "$1"
        [ "$(cksum <"$staged")" = "$4 $3" ] || not_arrived "$1 did not arrive intact"
    fi
}

put_link() {
    stage "$1"
    if exists "$1"; then
        ln -sT -- "$2" "$staged"
        mv -fT -- "$staged" "$1"
    else
        ln -sT -- "$2" "$1"
    fi
    flush "${1%/*}/"
}

# Makes $2 a copy of $1, or absent like it.
mirror() {
    if exists "$1"; then
        stage "$2"
        cp -aT -- "$1" "$staged"
        [ -L "$staged" ] || flush "$staged"
        mv -fT -- "$staged" "$2"
        relabel "$2"
    else
        rm -f -- "$2"
    fi
}

# Arguments: docker or podman, and a container.
has_container() {
    complaint=$("$1" inspect "$2" 2>&1 >/dev/null 9>&-) && return 0
    case $complaint in
    *[Nn]'o such object'* | *[Nn]'o such container'*) return 1 ;;
    *) fail "$1 cannot say whether the container $2 runs: $complaint" ;;
    esac
}
