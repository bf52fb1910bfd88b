#!/bin/sh
# Moves the hosts in the arguments to a switch of their own, and leaves two taps for the caller to connect.
set -eu

ip -batch - <<END
link add zone type bridge
link set zone up
tuntap add near mode tap
tuntap add far mode tap
link set near txqueuelen 10000 master hub up
link set far txqueuelen 10000 master zone up
END
for host; do
    ip link set "$host" master zone
done
