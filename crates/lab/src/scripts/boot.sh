#!/bin/sh
# Runs the container of host $1, whose file system is $2, in the cgroups that follow $3.
# If $3 is true, the host sees only cgroup v2.
set -eu
name=$1
root=$2
only_v2=$3
shift 3

boot() (
    for cgroup; do
        echo 0 >"$cgroup/cgroup.procs"
    done
    # /tmp stays on the host's disk, where the lab sees what is left in it.
    export SYSTEMD_NSPAWN_TMPFS_TMP=0
    set --
    if $only_v2 && [ -d /sys/fs/cgroup/unified ]; then
        set -- unshare --mount sh -ec 'mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup; exec "$@"' sh
    fi
    # runc needs these system calls, and Docker and firewalls change the host's own network.
    exec "$@" systemd-nspawn --system-call-filter='bpf @keyring' --capability=CAP_NET_ADMIN \
        --quiet --boot --register=no --keep-unit --console=passive --resolv-conf=off \
        --timezone=off --link-journal=no --settings=no --machine="$name" --directory="$root" \
        --network-namespace-path="/run/netns/$name"
)

until boot "$@"; do
    # With this status the host has asked for a reboot.
    [ "$?" = 133 ] || exit 1
    # The groups of an earlier boot would look like running units to the new systemd.
    until find "$@" -depth -type d -delete; do
        sleep 0.05
        mkdir -p "$@"
    done
    mkdir "$@"
done
