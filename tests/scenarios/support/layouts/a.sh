#!/bin/sh
# Hand-made layout A, for the member $1 at the address $2 in the initial cluster $3.
set -eu
ssl=/opt/kubernetes/ssl

mkdir -p $ssl /opt/kubernetes/cfg
tar -xf /run/hosts.tar -C $ssl ./ca.pem ./server.pem ./server-key.pem

# From 3.4 on, etcd refuses a flag whose ETCD_ variable is set too, so those that become flags
# have lost their prefix.
cat >/opt/kubernetes/cfg/etcd <<END
#[Member]
NAME="$1"
ETCD_DATA_DIR="/var/lib/etcd/default.etcd"
LISTEN_PEER_URLS="https://$2:2380"
LISTEN_CLIENT_URLS="https://$2:2379"

#[Clustering]
INITIAL_ADVERTISE_PEER_URLS="https://$2:2380"
ADVERTISE_CLIENT_URLS="https://$2:2379"
INITIAL_CLUSTER="$3"
INITIAL_CLUSTER_TOKEN="etcd-cluster"
END

# The wrong variable for the token is part of the recipe.
cat >/usr/lib/systemd/system/etcd.service <<'END'
[Unit]
Description=Etcd Server
After=network.target

[Service]
Type=notify
EnvironmentFile=-/opt/kubernetes/cfg/etcd
ExecStart=/opt/kubernetes/bin/etcd \
--name=${NAME} \
--listen-peer-urls=${LISTEN_PEER_URLS} \
--listen-client-urls=${LISTEN_CLIENT_URLS},http://127.0.0.1:2379 \
--advertise-client-urls=${ADVERTISE_CLIENT_URLS} \
--initial-advertise-peer-urls=${INITIAL_ADVERTISE_PEER_URLS} \
--initial-cluster=${INITIAL_CLUSTER} \
--initial-cluster-token=${INITIAL_CLUSTER} \
--initial-cluster-state=new \
--cert-file=/opt/kubernetes/ssl/server.pem \
--key-file=/opt/kubernetes/ssl/server-key.pem \
--peer-cert-file=/opt/kubernetes/ssl/server.pem \
--peer-key-file=/opt/kubernetes/ssl/server-key.pem \
--trusted-ca-file=/opt/kubernetes/ssl/ca.pem \
--peer-trusted-ca-file=/opt/kubernetes/ssl/ca.pem
Restart=on-failure
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
END
