#!/bin/sh
# What KubeKey v3 adds to env-file.sh, for a member at the address $2.
set -eu

printf 'ETCD_ENABLE_V2=true\nETCD_SNAPSHOT_COUNT=10000\n' >>/etc/etcd.env
sed -i '/^User=/a Nice=-20' /etc/systemd/system/etcd.service

mkdir /usr/local/bin/kube-scripts
cat >/usr/local/bin/kube-scripts/etcd-backup.sh <<END
#!/bin/bash
set -e
ssl=/etc/ssl/etcd/ssl
folder=/var/backups/kube_etcd/etcd-\$(date +%Y-%m-%d-%H-%M-%S)
mkdir -p "\$folder"
/usr/local/bin/etcdctl --endpoints=https://$2:2379 --cacert=\$ssl/ca.pem \\
    --cert=\$ssl/admin-$(uname -n).pem --key=\$ssl/admin-$(uname -n)-key.pem snapshot save "\$folder/snapshot.db"
ls -dt /var/backups/kube_etcd/* | tail -n +6 | xargs rm -rf
END
chmod +x /usr/local/bin/kube-scripts/etcd-backup.sh

cat >/etc/systemd/system/backup-etcd.service <<'END'
[Unit]
Description=Backup ETCD

[Service]
Type=oneshot
ExecStart=/usr/local/bin/kube-scripts/etcd-backup.sh
END
# The installer's hour is 02:00. Half a day from now, it cannot strike during a test.
cat >/etc/systemd/system/backup-etcd.timer <<END
[Unit]
Description=Timer to backup ETCD

[Timer]
OnCalendar=*-*-* $(date -d '+12 hours' +%H):00:00
Unit=backup-etcd.service

[Install]
WantedBy=multi-user.target
END
systemctl -q enable --now backup-etcd.timer
