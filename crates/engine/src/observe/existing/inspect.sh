# shellcheck shell=sh disable=SC2013,SC2154 # The lists hold paths without spaces, and look sets seen.
# Reads an etcd that something else installed, and changes nothing.

unit_dirs='/etc/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system'
[ -L /lib ] || unit_dirs="$unit_dirs /lib/systemd/system"

see_etcds() {
    look 'its processes' etcd_pids
    for pid in $seen; do
        process=/proc/$pid
        if groups=$(cat "$process/cgroup") && owner=$(stat -c %u:%g "$process") &&
            program=$(readlink "$process/exe") && cwd=$(readlink "$process/cwd") &&
            arguments=$(tr '\000' '\n' <"$process/cmdline") &&
            environment=$(tr '\000' '\n' <"$process/environ") && see_view "$pid"; then
            emit etcd "$pid" "$groups" "$(signature_of "$pid")" "$owner" "$program" "$cwd" "$arguments" \
                "$(printf '%s\n' "$environment" | grep -aE '^(ETCD_|PROVISION_GENERATION=)')"
        elif [ -e "$process/exe" ]; then
            emit unread "$process" ''
        fi
    done
    look 'its mounts' cat /proc/self/mountinfo && emit host-mounts "$seen"
}

# shellcheck disable=SC3013 # Every sh on Linux has -ef.
see_view() {
    [ ! "/proc/$1/root" -ef / ] || return 0
    routes=''
    [ "/proc/$1/ns/net" -ef /proc/self/ns/net ] || routes=$(grep -B1 'host LOCAL' "/proc/$1/net/fib_trie") || return
    mounts=$(cat "/proc/$1/mountinfo") && emit view "$1" "$mounts" "$routes"
}

# The files of each folder that a kubelet takes static pods from.
see_manifests() {
    folders=/etc/kubernetes/manifests
    for name in $(grep -lsx kubelet /proc/[0-9]*/comm); do
        emit kubelet
        command=$(tr '\000' ' ' <"${name%/comm}/cmdline")
        settings=$(printf '%s\n' "$command" | sed -n 's/.* --config[= ]\([^ ]*\).*/\1/p')
        folders="$folders $(printf '%s\n' "$command" | sed -n 's/.* --pod-manifest-path[= ]\([^ ]*\).*/\1/p')"
        [ ! -f "$settings" ] || folders="$folders $(sed -n 's/^staticPodPath: *//p' "$settings" | tr -d "\"'\r")"
    done
    # shellcheck disable=SC2086 # The list is meant to be split.
    for folder in $(printf '%s\n' $folders | sed 's,/$,,' | sort -u); do
        for file in "$folder"/*; do emit_file manifest "$file"; done
    done
}

# The active units that mention etcd and start a container, each with its program and their text.
see_wrappers() {
    for dir in $unit_dirs /run/systemd/generator; do
        for file in "$dir"/*etcd*.service $(grep -lsi etcd "$dir"/*.service); do
            if [ ! -f "$file" ] || ! systemctl -q is-active -- "${file##*/}"; then continue; fi
            look "the unit ${file##*/}" systemctl show -p ExecStop -p ExecStopPost -- "${file##*/}"
            stops=$seen
            look "the unit ${file##*/}" systemctl show -p ExecStart -- "${file##*/}"
            program=${seen#*'path='}
            program=${program%% *}
            [ ! -f "$program" ] || [ "$(head -c 2 -- "$program")" != '#!' ] || seen="$seen $(cat -- "$program")"
            if printf '%s\n' "$seen" | grep -qE '(docker|podman|nerdctl|ctr|compose) (.* )?(run|start|up)( |$)'; then
                emit wrapper "${file##*/}" "$program" "$seen" "$stops"
            fi
        done
    done
}

# Arguments: docker or podman, and a container.
see_container() {
    look "the container $2" "$1" inspect --format \
        '{{.Name}} {{.HostConfig.RestartPolicy.Name}}:{{.HostConfig.RestartPolicy.MaximumRetryCount}} {{.HostConfig.AutoRemove}} {{index .Config.Labels "com.docker.swarm.task.id"}}' "$2" &&
        emit container "$seen"
}

package_of() {
    entries=$(dpkg_entries "$1") || return 1
    if [ -n "$entries" ]; then basename "${entries%%.list:*}"; else rpm_of "$1"; fi
}

# Arguments: a kind of fact, and a file, which is reported unless it is a package's.
unpackaged() {
    if [ -f "$2" ] && look "the package of $2" package_of "$2" && [ -z "$seen" ]; then emit "$1" "$2"; fi
}

# Arguments: the unit, and the program that runs in it unless that is in a container.
see_unit() {
    look "the unit $1" systemctl show -p UnitFileState -p FragmentPath -p DropInPaths \
        -p EnvironmentFiles -p EnvironmentFile -p RequiredBy -p BoundBy -p ConsistsOf -- "$1"
    shown=$seen
    seen=''
    [ -z "$2" ] || look "the package of $2" package_of "$2"
    emit unit "$shown" "$(systemctl cat -- "$1" 2>/dev/null)" "$seen"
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
