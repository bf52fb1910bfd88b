# shellcheck shell=sh disable=SC2154,SC2086,SC2013 # The caller sets config and unit. Lists are split at line ends.
# Looks for what others have left on a host, and changes nothing. The see_ functions gather paths,
# and see_wanted, which comes last, says what is at each.

nl='
'
IFS=$nl
wanted='' pids='' units=$unit${nl}kubelet.service$nl
etcd_word='etcd([^i]|$)'

want() {
    for path; do wanted=$wanted$path$nl; done
}

without_comments() {
    grep -Ihsv '^[[:space:]]*[#;]' -- "$@" | head -c 262144
}

# The absolute paths in the text on stdin.
paths_in() {
    grep -aoE '(^|[^A-Za-z0-9_./}$)-]|=-)/[A-Za-z0-9._+@-][A-Za-z0-9._+@/-]*' |
        sed -E 's|^[^/]*||; s|/+$||; \#^/(dev|proc|sys)(/|$)#d' | sort -u
}

see_records() {
    for record in "${config%/*}"/*/record.json; do emit_file record "$record"; done
    emit_file removal_marks "$1"
    [ ! -f "$1" ] || want "$(grep '^/' -- "$1")"
}

# Arguments: the number of an entry of the catalogue, its pattern, and text that a match must hold.
see_listed() {
    for match in $2; do
        [ -e "$match" ] || [ -L "$match" ] || continue
        [ -z "$3" ] || grep -qsF -- "$3" "$match" || continue
        emit listed "$1" "$match"
        want "$match"
    done
}

see_data_dir() {
    want "$1"
    for nested in "$1"/*/member; do want "${nested%/member}"; done
}

see_process() {
    read -r name <"/proc/$1/comm" && read -r status <"/proc/$1/stat" || return 0
    groups=$(cat "/proc/$1/cgroup")
    emit process "$1" "$name" "$status" "$(readlink "/proc/$1/exe")" "$groups"
}

see_processes() {
    for pid in $(etcd_pids); do
        pids=$pids$pid$nl groups=''
        see_process "$pid"
        named=$(cat "/proc/$pid/cmdline" "/proc/$pid/environ" | tr '\000' '\n' | grep -av '^PATH=' | paths_in)
        emit etcd "$pid" "$named"
        want "$named" "$(readlink "/proc/$pid/exe")" \
            "$(readlink "/proc/$pid"/fd/* | sed -n 's|/member/snap/db$||p; s|/[^/]*\.wal$||p')"
        units=$units$(printf '%s\n' "$groups" | grep -o '[^/]*\.service$')$nl
    done
    # Asking a Docker that is not running would start it.
    if [ -f /run/docker.pid ]; then
        emit containers "$(timeout 5 docker ps -a --no-trunc --format '{{.ID}} {{.Names}} {{.Image}}' 9>&- |
            grep -iE "$etcd_word")"
    fi
}

# The process, among those whose folders of descriptors are given, that has the socket $1.
holder_of() {
    socket=$1
    shift
    # shellcheck disable=SC2010 # The names are numbers, and only ls prints each link's target.
    ls -l /proc/self/fd "$@" | grep -F -e /fd: -e "socket:[$socket]" | grep -m 1 -B 1 -F socket: |
        sed -n 's|^/proc/\([0-9]*\)/fd:$|\1|p'
}

# The argument is our ports in hex, with | between them.
see_listeners() {
    likely=''
    for pid in $pids; do likely=$likely/proc/$pid/fd$nl; done
    grep -hsE "^ *[0-9]+: [0-9A-F]+:($1) [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6 |
        while IFS=' ' read -r _ address _ _ _ _ _ _ _ inode _; do
            pid=$(holder_of "$inode" $likely)
            if [ -z "$pid" ]; then
                pid=$(holder_of "$inode" /proc/[0-9]*/fd)
                [ -z "$pid" ] || see_process "$pid"
                # A member that keeps crashing may have gone since, and its socket closes a moment later.
                sleep 0.1
                grep -qsE "^ *([^ ]+ +){9}$inode " /proc/net/tcp /proc/net/tcp6 || continue
            fi
            emit listener "$address" "$pid"
        done
}

# Sets $text to the settings in these files and in the text files that they name, and $named to the
# paths in it.
follow() {
    text=$(without_comments /dev/null "$@")
    set --
    for file in $(printf '%s\n' "$text" | paths_in); do
        case $file in
        *.pem | *.crt | *.key | *.log) ;;
        *) [ ! -f "$file" ] || set -- "$@" "$file" ;;
        esac
    done
    text=$text$nl$(without_comments /dev/null "$@")
    named=$(printf '%s\n' "$text" | paths_in)
    want "$named"
}

see_unit() {
    files='' drop_ins=''
    for dir in $unit_dirs; do
        if [ -e "$dir/$1" ] || [ -L "$dir/$1" ]; then files=$files$dir/$1$nl; fi
        for file in "$dir/$1.d"/*.conf; do
            [ -f "$file" ] || continue
            drop_ins=$drop_ins$file$nl
            emit drop-in "$1" "$file" "$(grep -c '^[[:space:]]*ExecStart[[:space:]]*=' "$file")" \
                "$(grep -ciE "$etcd_word" "$file")"
            want "$file" "${file%/*}"
        done
    done
    [ ! -f "${config%/*}/${1%.service}/record.json" ] || return 0
    if [ -f "/etc/init.d/${1%.service}" ]; then files=$files/etc/init.d/${1%.service}$nl; fi
    [ -n "$files" ] || [ "$1" = "$unit" ] || return 0

    shown=$(systemctl show -p Id -p Names -p ActiveState -p UnitFileState -p MainPID -p ExecStart -- "$1")
    program=''
    case $shown in *'ExecStart={ path='*)
        program=${shown#*'ExecStart={ path='}
        program=${program%% *}
        program=$(command -v "$program" || echo "$program")
        ;;
    esac
    text='' named='' stores=''
    if [ -n "$files" ]; then
        follow "${files%%"$nl"*}" $drop_ins
        stores=$(printf '%s\n' "$text" | grep -aioE "(data|wal)[-_]dir[=: \"']+[^ \"']+" | paths_in)
        # Told nothing, etcd keeps its data in NAME.etcd in its working directory.
        [ -n "$stores" ] || for dir in $(printf '%s\n' "$text" | grep -a '^WorkingDirectory=' | paths_in); do
            for store in "$dir"/*.etcd; do stores=$stores$store$nl; done
        done
    fi
    emit unit "$1" "$shown" "$files" "$program" "$named" "$stores" \
        "$(printf '%s\n' "$text" | grep -a '^EnvironmentFile=' | paths_in)" \
        "$(without_comments /dev/null $files | grep -ciE "$etcd_word")"
    want "$files" "$program" "$stores"
}

see_units() {
    unit_dirs=''
    for dir in /etc/systemd/system /run/systemd/transient /run/systemd/system \
        /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system; do
        case $dir in /lib/*) [ ! -L /lib ] || continue ;; esac
        [ ! -d "$dir" ] || unit_dirs=$unit_dirs$dir$nl
    done
    found=$(grep -rlisE "$etcd_word" $unit_dirs)
    for dir in $unit_dirs; do
        for file in "$dir"/*etcd*; do found=$found$nl$file; done
    done
    for file in $found; do
        [ -e "$file" ] || [ -L "$file" ] || continue
        case $file in *.d/*.conf) file=${file%/*} ;; esac
        file=${file%.d}
        case $file in
        *.service | *.timer | *.socket | *.path) units=$units${file##*/}$nl ;;
        *) continue ;;
        esac
        [ ! -f "${file%.*}.timer" ] || { file=${file##*/} && units=$units${file%.*}.timer$nl; }
    done
    for name in $(printf '%s' "$units" | sort -u); do see_unit "$name"; done

    for link in /etc/systemd/system/*.wants/* /etc/systemd/system/*.requires/*; do
        if [ ! -L "$link" ] || [ -e "$link" ]; then continue; fi
        # systemd goes by the link's name, so one whose unit has only moved still works.
        for dir in $unit_dirs; do [ ! -e "$dir/${link##*/}" ] || continue 2; done
        emit dangling "$link"
        want "$link"
    done
}

see_pods() {
    for manifest in $(grep -lsiE "$etcd_word" /etc/kubernetes/manifests/*.y*ml); do
        named=$(without_comments "$manifest" | paths_in)
        emit pod "$manifest" "$named"
        want "$named"
    done
}

see_cron() {
    for table in $(grep -lsiE "$etcd_word" /etc/crontab /etc/cron.*/* /var/spool/cron/* /var/spool/cron/crontabs/*); do
        case $table in *~) continue ;; esac
        emit_file cron "$table"
        want "$table" "$(grep -iE "$etcd_word" "$table" | paths_in)"
    done
}

# The arguments are paths.
see_packages() {
    if look 'the list of packages' dpkg_entries "$@"; then emit dpkg "$seen"; fi
    command -v rpm >/dev/null || return 0
    for path; do
        if look "the package of $path" rpm_of "$path" && [ -n "$seen" ]; then emit rpm "$path" "$seen"; fi
    done
}

# Sets $kind to what the folder $1 is to etcd.
classify_folder() {
    kind=folder
    for segment in "$1"/*.wal; do [ ! -f "$segment" ] || kind=wal; done
    case $1 in */member/wal) kind=folder ;; esac
    [ -d "$1/member/snap" ] || [ -d "$1/member/wal" ] || return 0
    if look_at_paths "$1" list_quietly "$1/member/snap/db" && [ -f "$1/member/snap/db" ]; then
        kind=data
    else
        kind=data-without-database
    fi
}

see_holders() {
    for pid in $pids; do
        for descriptor in "/proc/$pid"/fd/*; do
            for file in "$1/member/snap/db" "$1"/*.wal; do
                # shellcheck disable=SC3013 # Every sh on Linux has -ef, which sees through a container's mounts.
                if [ "$descriptor" -ef "$file" ]; then emit holds "$pid" "$1"; fi
            done
        done
    done
}

see_wanted() {
    present='' certificates=''
    for path in $(printf '%s' "$wanted" | grep '^/[^*]*$' | sort -u); do
        if [ ! -e "$path" ] && [ ! -L "$path" ]; then
            emit absent "$path"
            continue
        fi
        present=$present$path$nl kind=file linked=no
        [ -e "$path" ] || kind=dangling
        [ ! -L "$path" ] && [ ! -L "$path/member" ] || linked=itself
        if cd -P "${path%/*}/" && [ "${PWD%/}" != "${path%/*}" ]; then linked=above; fi
        [ ! -d "$path" ] || classify_folder "$path"
        case $kind:$path in
        data* | wal:*) see_holders "$path" ;;
        file:*.pem | file:*.crt | file:*.key) [ ! -f "$path" ] || certificates=$certificates$path$nl ;;
        file:*bin/etcd) [ "$(head -c 2 -- "$path")" != '#!' ] || kind=script ;;
        esac
        case $kind:$path in file:*/ca.pem | file:*/ca.crt) emit_file ca "$path" ;; esac
        case $kind:$path in folder:*etcd* | folder:*kube*) emit entries "$path" "$(ls -A -- "$path")" ;; esac
        emit path "$path" "$kind" "$linked"
    done
    cd /
    [ -z "$certificates" ] || emit not-pem "$(grep -Ls -e '-----BEGIN ' -- $certificates)"
    see_packages $present
}
