#!/bin/sh
# Makes the network namespace of host $1, with the address $2, and plugs it into the hub.
set -eu

ip netns add "$1"
ip link add "$1" master hub type veth peer name eth0 netns "$1"
ip -netns "$1" -batch - <<END
link set lo up
address add $2 dev eth0
link set eth0 up
END
# Without this, removing the first address would remove all the others.
ip netns exec "$1" sh -c 'echo 1 >/proc/sys/net/ipv4/conf/eth0/promote_secondaries'
