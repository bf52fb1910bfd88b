# shellcheck shell=sh
# Finds the packages of an etcd that we did not install.

# A line LIST:PATH for each of the paths that a package has. With a merged /usr, dpkg may know a file
# under its other name.
dpkg_entries() {
    [ -d /var/lib/dpkg/info ] || return 0
    for path; do printf '%s\n' "$path" "${path#/usr}"; done |
        allowing 1 grep -rHxF --include='*.list' -f /dev/stdin /var/lib/dpkg/info
}

# Prints nothing if no package has the path $1.
rpm_of() {
    command -v rpm >/dev/null && [ -e "$1" ] || return 0
    names=$(rpm -qf --qf '%{NAME} ' -- "$1") && echo "${names%% *}" && return 0
    case $names in *'not owned by any package'*) ;; *) return 1 ;; esac
}
