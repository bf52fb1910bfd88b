#!/bin/sh
# Hand-made layout B, for the member $1 at the address $2 in the initial cluster $3, with the URL
# scheme $4.
set -eu
pki=/etc/kubernetes/pki/etcd

# What the rpm brings. These hosts have no rpm database, so no package owns it.
useradd --system --home-dir /var/lib/etcd --shell /usr/sbin/nologin etcd
install -d -o etcd -g etcd /var/lib/etcd
mkdir /etc/etcd
cat >/etc/etcd/etcd.conf <<'END'
ETCD_NAME="default"
ETCD_DATA_DIR="/var/lib/etcd/default.etcd"
ETCD_LISTEN_CLIENT_URLS="http://localhost:2379"
ETCD_ADVERTISE_CLIENT_URLS="http://localhost:2379"
END
cat >/usr/lib/systemd/system/etcd.service <<'END'
[Service]
Type=notify
User=etcd
WorkingDirectory=/var/lib/etcd/
EnvironmentFile=-/etc/etcd/etcd.conf
ExecStart=/bin/bash -c "GOMAXPROCS=$(nproc) /usr/bin/etcd"
Restart=on-failure

[Install]
WantedBy=multi-user.target
END

tls=
if [ "$4" = https ]; then
    mkdir -p $pki
    tar -xf /run/hosts.tar -C $pki
    tls="--cert-file=$pki/etcd.pem --key-file=$pki/etcd-key.pem --trusted-ca-file=$pki/ca.pem \\
  --peer-cert-file=$pki/etcd.pem --peer-key-file=$pki/etcd-key.pem --peer-trusted-ca-file=$pki/ca.pem \\
  --client-cert-auth --peer-client-cert-auth"
fi

mkdir /opt/etcd
cat >/etc/systemd/system/etcd.service <<END
[Unit]
Description=Etcd Server
After=network.target

[Service]
Type=notify
User=root
WorkingDirectory=/var/lib/etcd/
ExecStart=/usr/bin/etcd --name $1 --data-dir /opt/etcd/ \\
  --listen-peer-urls $4://$2:2380 --initial-advertise-peer-urls $4://$2:2380 \\
  --listen-client-urls $4://$2:2379,http://127.0.0.1:2379 --advertise-client-urls $4://$2:2379 \\
  --initial-cluster $3 \\
  --initial-cluster-token k8s-etcd-cluster --initial-cluster-state new $tls
Restart=on-failure
RestartSec=5
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
END
