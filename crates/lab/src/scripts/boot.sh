#!/bin/sh
# Becomes the container of host $1, whose file system is $2, in the cgroups named after those two.
set -eu
name=$1
root=$2
shift 2

for cgroup; do
    echo 0 >"$cgroup/cgroup.procs"
done
# /tmp stays on the host's disk, where the lab sees what is left in it.
export SYSTEMD_NSPAWN_TMPFS_TMP=0
exec systemd-nspawn --quiet --boot --register=no --keep-unit --console=passive --resolv-conf=off \
    --timezone=off --link-journal=no --settings=no --machine="$name" --directory="$root" \
    --network-namespace-path="/run/netns/$name"
