# shellcheck shell=sh disable=SC2154 # The caller sets config.
# Shows that a binary runs as the member would run it. A policy may let root run what etcd may not.

# Arguments: the binary, lines for [Service], the unit that the member is to have, and whether the one
# that it has counts instead, with its drop-ins. Only who it runs as and what confines it are taken over.
prove_binary() {
    confines='User|Group|SupplementaryGroups|NoNewPrivileges|(Capability|Ambient|Protect|Private|Restrict|Lock|SystemCall|MemoryDeny|SELinux|AppArmor|Bind|Root)[A-Za-z]*|(ReadOnly|Inaccessible|Exec|NoExec)Paths|TemporaryFileSystem'
    trial=etcdctl-provision-trial-$$.service text=$3
    if $4; then text=$(systemctl cat -- "${config##*/}.service" 2>/dev/null) || text=$3; fi
    {
        printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' Type=oneshot TimeoutStartSec=30 "$2" \
            "ExecStart=/bin/sh -c 'exec $1 --version >/dev/null'"
        printf '%s\n' "$text" | sed -e :a -e '/\\$/{N;s/\\\n/ /;ba' -e '}' | grep -E "^($confines) *="
    } >"/run/systemd/system/$trial"
    runs=true
    systemctl start -- "$trial" 2>/dev/null || runs=false
    rm -f -- "/run/systemd/system/$trial"
    ! $runs || return 0
    systemctl reset-failed -- "$trial" 2>/dev/null || true
    journalctl --sync 2>/dev/null || true
    journalctl --quiet --no-pager --output=cat --lines=6 --unit="$trial" >&2 || true
    fail "the user etcd cannot run $1 inside the unit's sandbox, so nothing was stopped; see that fapolicyd, SELinux, mounts and drop-ins allow it"
}
