#!/bin/sh
# Installs the etcd in $RELEASE on the hosts in the arguments, all at once, and checks nothing.
# If there is a kit.tar.gz, it sends that.
# The unit is Type=notify, so its start returns when the member serves.
set -eu
pack() {
    if [ -n "$zipped" ]; then cat kit.tar.gz; else tar -cf - -C "$RELEASE" . -C "$PWD/kit" .; fi
}
jobs='' zipped=''
[ ! -f kit.tar.gz ] || zipped=z
for host; do
    pack | ssh -F ssh_config "$host" "sudo sh -ec '
        mkdir /opt/etcd
        tar -x${zipped}f - -C /opt/etcd
        sed \"s|{{ inventory_hostname }}|$host|; s|{{ founders }}|$FOUNDERS|; s|{{ account }}|root|\" \
            /opt/etcd/etcd.service >/etc/systemd/system/etcd.service
        systemctl enable --now etcd'" &
    jobs="$jobs $!"
done
for job in $jobs; do wait "$job"; done
