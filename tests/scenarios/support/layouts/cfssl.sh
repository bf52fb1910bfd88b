#!/bin/sh
# In the current folder, makes a CA and the one pair $1 that serves as server, peer and client for
# all hosts. The other arguments are the hosts, each as NAME=ADDRESS.
set -eu
pair=$1
shift

request() {
    printf '{"CN": "%s", "key": {"algo": "rsa", "size": 2048}, "names": [{"C": "CN", "O": "k8s", "OU": "System"}]}' "$1"
}
addresses=
for host; do
    addresses=$addresses${addresses:+,}${host#*=}
done

echo '{"signing": {"default": {"expiry": "87600h",
    "usages": ["signing", "key encipherment", "server auth", "client auth"]}}}' >signing.json
request 'etcd CA' | cfssl gencert -loglevel 3 -initca - | cfssljson -bare ca
request etcd |
    cfssl gencert -loglevel 3 -ca ca.pem -ca-key ca-key.pem -config signing.json -hostname "$addresses" - |
    cfssljson -bare "$pair"

tar -cf hosts.tar ./*.pem
cp "$pair.pem" client.pem
cp "$pair-key.pem" client-key.pem
