#!/bin/sh
# Prints a line for each thing on a host that may yet write to its disk without being asked.
set -eu

# A unit that starts or stops makes or removes its private folders in /tmp and /var/tmp.
systemctl list-jobs --no-legend
systemctl list-units --no-legend --plain --state=activating,deactivating
# systemd leaves their removal to a thread, which a stop does not wait for.
find /proc/1/task -mindepth 1 -maxdepth 1 ! -name 1

# etcd tries its data directory with a file that it removes again, before it opens its log.
# A first log is a draft until its folder has lost the suffix .tmp.
for pid in $(systemctl show --property=MainPID --value 'etcd*.service'); do
    # A wrapper of Docker is a script for bash, and our launcher is one for sh.
    if [ "$pid" = 0 ] || [ "$(readlink "/proc/$pid/exe")" = /usr/bin/bash ]; then continue; fi
    if ! readlink "/proc/$pid/fd/"* | grep -v '\.tmp/' | grep -q '\.wal$'; then
        echo "etcd, process $pid, has not opened its log"
    fi
done

# A script outlives the client that sent it. Hosts have no logind, so it stays in sshd's unit.
listener=$(systemctl show --property=MainPID --value ssh.service)
ps -e -o unit= -o pid= -o comm= | while read -r unit pid name; do
    if [ "$unit" = ssh.service ] && [ "$pid" != "$listener" ]; then
        echo "$name, process $pid, came in over SSH"
    fi
done
