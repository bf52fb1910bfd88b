# shellcheck shell=sh disable=SC2154 # The caller sets config.
# The member's marks, generations and certificates.

mark() {
    [ -e "$config/$1" ] || { : >"$config/$1" && flush "$config/$1" "$config"; }
}

unmark() {
    rm -f -- "$config/$1"
    flush "$config"
}

# Drops the generations that are neither live nor named.
prune_generations() {
    live=''
    [ ! -L "$config/current" ] || live=$(readlink "$config/current")
    for folder in "$config"/generations/*; do
        case " $* ${live##*/} " in
        *" ${folder##*/} "*) ;;
        *) remove_own "$folder" ;;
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
        *) remove_own "$file" ;;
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

# Arguments: a name as for put_certificate, and the file to copy. A file that holds both a
# certificate and its key must not become readable to everybody.
copy_certificate() {
    case $1 in
    *-key.pem) text=$(cat -- "$2") ;;
    *) text=$(sed -n '/-BEGIN CERTIFICATE-/,/-END CERTIFICATE-/p' -- "$2") ;;
    esac
    text="$text
"
    sum=$(printf '%s' "$text" | sha256sum)
    put_certificate "$1" "${sum%% *}" "$text"
}

# An adopted member's certificate may lack the name that we verify ours by.
keep_server_name() {
    [ ! -f "$1/server-name" ] || cp -p -- "$1/server-name" "$folder/"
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
    if [ ! -L "$1" ] && [ -e "$1" ]; then remove_own "$1"; fi
    put_link "$1" "${folder##*/}"
    for old in "$1".??????; do
        [ "$old" = "$folder" ] || remove_own "$old"
    done
}
