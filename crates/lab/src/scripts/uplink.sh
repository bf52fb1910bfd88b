#!/bin/sh
# Limits what the hub, whose address is $1, sends to all hosts together to $2 Mbit/s.
set -eu

device=$(ip -oneline address show to "$1" | cut -d ' ' -f 2)
place=root
if tc qdisc show dev "$device" | grep -q '^qdisc netem 1:'; then place='parent 1:1'; fi
# shellcheck disable=SC2086 # The place may be two words.
tc qdisc add dev "$device" $place tbf rate "$2mbit" burst 96k latency 100ms
