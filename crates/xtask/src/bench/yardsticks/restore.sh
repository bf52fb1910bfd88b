#!/bin/sh
# Restores snapshot.db on the hosts in the arguments, all at once, as etcd's manual has it done.
set -eu
on_all() {
    script=$1 input=$2
    shift 2
    jobs=''
    for host; do
        ssh -F ssh_config "$host" "sudo host=$host sh -ec '$script'" <"$input" &
        jobs="$jobs $!"
    done
    for job in $jobs; do wait "$job"; done
}

on_all "cd /var/lib/etcd
    cat >snapshot.db
    /usr/local/bin/etcdutl snapshot restore snapshot.db --data-dir new --name \$host \
        --initial-cluster $FOUNDERS --initial-advertise-peer-urls https://\$host:2380 2>/dev/null
    chown -R etcd:etcd new
    rm snapshot.db" snapshot.db "$@"
on_all 'systemctl stop etcd' /dev/null "$@"
on_all 'cd /var/lib/etcd && mv member old && mv new/member . && systemctl start etcd' /dev/null "$@"
