#!/bin/sh
# What KubeKey and Kubespray have in common, for the member $1 at the address $2 in the initial
# cluster $3.
set -eu
ssl=/etc/ssl/etcd/ssl
host=$(uname -n)

useradd --system --no-create-home --shell /usr/sbin/nologin --comment 'Etcd user' etcd
install -d -m 700 -o etcd /var/lib/etcd
mkdir -p $ssl
tar -xf /run/hosts.tar -C $ssl --wildcards '*.pem'

cat >/etc/etcd.env <<END
# Environment file for etcd
ETCD_NAME=$1
ETCD_DATA_DIR=/var/lib/etcd
ETCD_ADVERTISE_CLIENT_URLS=https://$2:2379
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://$2:2380
ETCD_LISTEN_CLIENT_URLS=https://$2:2379,https://127.0.0.1:2379
ETCD_LISTEN_PEER_URLS=https://$2:2380
ETCD_INITIAL_CLUSTER=$3
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd
ETCD_PROXY=off
ETCD_METRICS=basic
ETCD_ELECTION_TIMEOUT=5000
ETCD_HEARTBEAT_INTERVAL=250
ETCD_AUTO_COMPACTION_RETENTION=8

# TLS settings
ETCD_TRUSTED_CA_FILE=$ssl/ca.pem
ETCD_CERT_FILE=$ssl/member-$host.pem
ETCD_KEY_FILE=$ssl/member-$host-key.pem
ETCD_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE=$ssl/ca.pem
ETCD_PEER_CERT_FILE=$ssl/member-$host.pem
ETCD_PEER_KEY_FILE=$ssl/member-$host-key.pem
ETCD_PEER_CLIENT_CERT_AUTH=True

# CLI settings
ETCDCTL_ENDPOINTS=https://127.0.0.1:2379
ETCDCTL_CACERT=$ssl/ca.pem
ETCDCTL_CERT=$ssl/admin-$host.pem
ETCDCTL_KEY=$ssl/admin-$host-key.pem

END

cat >/etc/systemd/system/etcd.service <<'END'
[Unit]
Description=etcd
After=network.target

[Service]
Type=notify
User=root
EnvironmentFile=/etc/etcd.env
ExecStart=/usr/local/bin/etcd
NotifyAccess=all
Restart=always
RestartSec=10s
LimitNOFILE=40000

[Install]
WantedBy=multi-user.target
END
