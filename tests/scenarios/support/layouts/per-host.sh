#!/bin/sh
# In the current folder, makes a CA and three pairs for each host, as the installer $1 does. The
# other arguments are the hosts, each as NAME=ADDRESS.
set -eu
case $1 in
kubekey) days=3650 encoding=-traditional usage=keyUsage=critical,digitalSignature,keyEncipherment,keyCertSign ;;
kubespray) days=36500 encoding='' usage='' ;;
esac
shift

names=DNS:localhost,DNS:etcd,DNS:etcd.kube-system.svc.cluster.local,IP:127.0.0.1,IP:::1
for host; do
    names=$names,DNS:${host%=*},IP:${host#*=}
done
cat >openssl.conf <<END
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = critical,CA:TRUE
subjectKeyIdentifier = hash
$usage
[leaf]
basicConstraints = critical,CA:FALSE
keyUsage = critical,digitalSignature,keyEncipherment
extendedKeyUsage = serverAuth,clientAuth
subjectAltName = $names
END

# RSA keys are slow to make, so all leaves share one.
for key in ca-key.pem leaf.key; do
    openssl genrsa ${encoding:+"$encoding"} -out $key 2048
done
certify() {
    openssl req -new -x509 -config openssl.conf -days "$days" "$@"
}
certify -key ca-key.pem -extensions authority -subj /CN=etcd-ca -out ca.pem
for host; do
    for role in member admin node; do
        pair=$role-${host%=*}
        certify -key leaf.key -extensions leaf -subj "/CN=etcd-$pair" -CA ca.pem -CAkey ca-key.pem -out "$pair.pem"
        cp leaf.key "$pair-key.pem"
    done
done

tar -cf hosts.tar ./*.pem openssl.conf
# The API server's.
cp "node-${1%=*}.pem" client.pem
cp leaf.key client-key.pem
