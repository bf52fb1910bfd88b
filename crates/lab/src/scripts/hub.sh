#!/bin/sh
# The first process of a lab's own PID, mount and network namespaces; $1 is the hub's address.
# It ends with its standard input, and the kernel then takes every host, mount and link with it.
set -eu

mount -t tmpfs -o mode=755 lab /run
mkdir /run/lab
ip -batch - <<END
link set lo up
link add hub address 02:00:00:00:00:01 type bridge
address add $1 dev hub
link set hub up
END
echo ready
cat >/dev/null
