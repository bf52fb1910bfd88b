#!/bin/sh
# What Kubespray adds to env-file.sh, for the member $1.
set -eu

cat >>/etc/etcd.env <<'END'
ETCD_SNAPSHOT_COUNT=100000
ETCD_QUOTA_BACKEND_BYTES=2147483648
ETCD_MAX_REQUEST_BYTES=1572864
ETCD_LOG_LEVEL=info
ETCD_MAX_SNAPSHOTS=5
ETCD_MAX_WALS=5
ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=True
ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=5s
END
sed -i 's/^EnvironmentFile=/&-/' /etc/systemd/system/etcd.service

cat >/usr/local/bin/etcdctl.sh <<END
#!/bin/bash
ssl=/etc/ssl/etcd/ssl
etcdctl --cacert \$ssl/ca.pem --cert \$ssl/admin-$(uname -n).pem --key \$ssl/admin-$(uname -n)-key.pem "\$@"
END
chmod +x /usr/local/bin/etcdctl.sh

if [ "$1" = etcd1 ]; then
    tar -xf /run/hosts.tar -C /etc/ssl/etcd openssl.conf
    mkdir /usr/local/bin/etcd-scripts
    printf '#!/bin/bash\nopenssl req -config /etc/ssl/etcd/openssl.conf "$@"\n' \
        >/usr/local/bin/etcd-scripts/make-ssl-etcd.sh
fi
install -D -m 644 /etc/ssl/etcd/ssl/ca.pem /usr/local/share/ca-certificates/etcd-ca.crt
chown -R etcd /etc/ssl/etcd
chmod -R go= /etc/ssl/etcd/ssl
chmod 640 /etc/etcd.env
