#!/bin/sh
# Adds $2 milliseconds to each round trip between the hub, whose address is $1, and the hosts.
# Without netem it prints "taps", and leaves two for the caller to connect.
set -eu

if tc qdisc add dev hub root handle 1: netem delay "$2ms" limit 100000 2>/dev/null; then exit; fi

# The hub's address moves off the bridge, to the near end of a slow cable.
ip -batch - <<END
tuntap add near mode tap
tuntap add far mode tap
address delete $1 dev hub
address add $1 dev near
link set near txqueuelen 10000 up
link set far txqueuelen 10000 master hub up
END
ip -all netns exec ip neighbour flush all >/dev/null
echo taps
