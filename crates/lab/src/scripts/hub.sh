#!/bin/sh
# The first process of a lab's own PID, mount and network namespaces; $1 is the hub's address.
# It ends with its standard input, and the kernel then takes every host, mount and link with it.
set -eu

# Each start of etcd reserves 128 MB, which in small pages takes a good part of the tests' time.
pages=''
[ ! -d /sys/kernel/mm/transparent_hugepage ] || pages=,huge=within_size
mount -t tmpfs -o "mode=755$pages" lab /run
# Or a host that lists its sockets would walk this whole machine's table. Linux has it from 6.1.
table=/proc/sys/net/ipv4/tcp_child_ehash_entries
[ ! -e "$table" ] || echo 4096 >"$table"
mkdir /run/lab
ip -batch - <<END
link set lo up
link add hub address 02:00:00:00:00:01 type bridge
address add $1 dev hub
link set hub up
END
echo ready
cat >/dev/null
