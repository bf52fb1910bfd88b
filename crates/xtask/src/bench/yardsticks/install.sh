#!/bin/sh
# Installs the etcd in $RELEASE on the hosts in the arguments, all at once, and checks nothing.
# The unit is Type=notify, so its start returns when the member serves.
set -eu
jobs=''
for host; do
    tar -cf - -C "$RELEASE" . -C "$PWD/kit" . | ssh -F ssh_config "$host" "sudo sh -ec '
        mkdir /opt/etcd
        tar -xf - -C /opt/etcd
        sed \"s|{{ inventory_hostname }}|$host|; s|{{ founders }}|$FOUNDERS|; s|{{ account }}|root|\" \
            /opt/etcd/etcd.service >/etc/systemd/system/etcd.service
        systemctl enable --now etcd'" &
    jobs="$jobs $!"
done
for job in $jobs; do wait "$job"; done
