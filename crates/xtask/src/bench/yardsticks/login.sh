#!/bin/sh
# Logs in to the hosts in the arguments, all at once, and becomes root.
set -eu
jobs=''
for host; do
    ssh -F ssh_config "$host" sudo true &
    jobs="$jobs $!"
done
for job in $jobs; do wait "$job"; done
