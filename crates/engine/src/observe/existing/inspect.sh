# shellcheck shell=sh disable=SC2013,SC2154 # The lists hold paths without spaces, and look sets seen.
# Reads an etcd that something else installed, and changes nothing.

unit_dirs='/etc/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system'
[ -L /lib ] || unit_dirs="$unit_dirs /lib/systemd/system"

see_etcds() {
    for pid in $(etcd_pids); do
        process=/proc/$pid
        # shellcheck disable=SC3013 # Every sh on Linux has -ef.
        if [ "$process/root" -ef / ]; then root=shared; else root=own; fi
        if groups=$(cat "$process/cgroup") && owner=$(stat -c %u:%g "$process") &&
            program=$(readlink "$process/exe") && cwd=$(readlink "$process/cwd") &&
            arguments=$(tr '\000' '\n' <"$process/cmdline") &&
            environment=$(tr '\000' '\n' <"$process/environ"); then
            emit etcd "$groups" "$root" "$owner" "$program" "$cwd" "$arguments" \
                "$(printf '%s\n' "$environment" | grep -aE '^(ETCD_|PROVISION_GENERATION=)')"
        elif [ -e "$process/exe" ]; then
            emit unread "$process" ''
        fi
    done
    emit pods "$(grep -lsE '^[ -]*(component|name): etcd$' /etc/kubernetes/manifests/*.y*ml)"
}

package_of() {
    entries=$(dpkg_entries "$1") || return 1
    if [ -n "$entries" ]; then basename "${entries%%.list:*}"; else rpm_of "$1"; fi
}

# Arguments: a kind of fact, and a file, which is reported unless it is a package's.
unpackaged() {
    if [ -f "$2" ] && look "the package of $2" package_of "$2" && [ -z "$seen" ]; then emit "$1" "$2"; fi
}

# The argument is a unit.
see_wrapper() {
    look "the unit $1" systemctl show -p ExecStart -- "$1"
    shown=$seen
    program=${shown#*'path='}
    program=${program%% *}
    [ ! -f "$program" ] || [ "$(head -c 2 -- "$program")" != '#!' ] || shown="$shown $(cat -- "$program")"
    if printf '%s\n' "$shown" | grep -qE '(docker|podman|nerdctl|rkt|ctr) +(run|start)'; then emit wrapper; fi
}

# Arguments: the unit, and the program that runs in it.
see_unit() {
    look "the unit $1" systemctl show -p UnitFileState -p FragmentPath -p DropInPaths \
        -p EnvironmentFiles -p EnvironmentFile -p RequiredBy -p BoundBy -p ConsistsOf -- "$1"
    shown=$seen
    look "the package of $2" package_of "$2"
    emit unit "$shown" "$(systemctl cat -- "$1")" "$seen"
    for dir in $unit_dirs; do
        unpackaged file "$dir/$1"
        for file in "$dir/$1.d"/*.conf; do unpackaged file "$file"; done
    done
    for file in /usr/local/bin/etcd /usr/local/bin/etcdctl /usr/local/bin/etcdutl; do
        unpackaged program "$file"
    done
    # What other units name is not this one's alone.
    for dir in $unit_dirs; do
        for file in $(grep -lsi etcd "$dir"/*.service "$dir"/*.service.d/*.conf); do
            [ -L "$file" ] || emit_file neighbour "$file"
        done
    done
    emit cron "$(grep -lsi '^[^#]*etcd' /etc/crontab /etc/cron.*/* /var/spool/cron/* /var/spool/cron/crontabs/*)"
}

# A job that only mentions etcd, such as a backup of the whole host, is not etcd's.
see_timers() {
    for dir in $unit_dirs; do
        for timer in "$dir"/*.timer; do
            if [ ! -f "$timer" ] || grep -q 'Written by etcdctl-provision' "$timer"; then continue; fi
            case ${timer##*/} in
            # A template is no unit that could be stopped.
            *@.timer) continue ;;
            *etcd*) ;;
            *) grep -qsE '^ExecStart=(/[^ ]*/(ba)?sh +)?[^ ]*etcd[^/ ]*( |$)' "${timer%.timer}.service" || continue ;;
            esac
            look "the unit ${timer##*/}" systemctl show -p UnitFileState -p ActiveState -- "${timer##*/}"
            emit timer "${timer##*/}" "$seen" "$(sed -n 's/^OnCalendar *= *//p' "$timer")"
            unpackaged timer-file "$timer"
            unpackaged timer-file "${timer%.timer}.service"
        done
    done
}

# The arguments are folders. Keys are only looked for: of each, a file's name is all that is sent.
see_authorities() {
    for dir; do
        for file in "$dir"/ca.pem "$dir"/ca.crt; do emit_file ca "$file"; done
        for file in "$dir"/*-key.pem "$dir"/*.key; do
            [ ! -f "$file" ] || emit key "$file"
        done
    done
}
