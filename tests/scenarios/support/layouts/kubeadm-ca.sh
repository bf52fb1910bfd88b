#!/bin/sh
# In the current folder, has the kubeadm at $1 make what all control-plane hosts share.
set -eu
# Without a version and an address, kubeadm would ask the internet and look for a default route.
cat >kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 198.18.0.1}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $("$1" version -o short)
certificatesDir: $PWD/pki
END
"$1" init phase certs all --config kubeadm.yaml
tar -cf hosts.tar pki/ca.* pki/front-proxy-ca.* pki/sa.* pki/etcd/ca.*
cp pki/etcd/ca.crt ca.pem
cp pki/etcd/ca.key ca-key.pem
cp pki/apiserver-etcd-client.crt client.pem
cp pki/apiserver-etcd-client.key client-key.pem
