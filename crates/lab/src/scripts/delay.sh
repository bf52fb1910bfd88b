#!/bin/sh
# Adds $2 milliseconds to each round trip between the hub, whose address is $1, and the hosts.
# Prints the means that it used.
set -eu

if tc qdisc add dev hub root netem delay "$2ms" limit 100000 2>/dev/null; then
    echo netem
    exit
fi

# The hub's address moves off the bridge, to the near end of a slow cable.
ip -batch - <<END
tuntap add near mode tap
tuntap add far mode tap
address delete $1 dev hub
address add $1 dev near
link set near txqueuelen 10000 up
link set far txqueuelen 10000 master hub up
END
# It ends with the lab's other processes.
dpipe vde_plug tap://near = wirefilter -d "$(($2 / 2))" = vde_plug tap://far </dev/null >/dev/null 2>&1 &
ip -all netns exec ip neighbour flush all >/dev/null
echo wirefilter
