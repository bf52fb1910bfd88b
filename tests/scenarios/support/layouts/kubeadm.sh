# shellcheck shell=sh
# A control-plane host as kubeadm writes it, with etcd and the API server as static pods. Arguments:
# the node's name, its address, and etcd's initial cluster. /run/programs holds the programs.
name=$1 address=$2 cluster=$3
mv /run/programs/kubeadm /run/programs/kubelet /usr/bin
version=$(kubeadm version -o short)

# The lab delegates no cgroup controllers, and an overlay cannot be written on an overlay.
cat >/etc/containerd/config.toml <<END
version = 2
root = "/run/containerd-root"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.invalid/pause:lab"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
END
systemctl start containerd
load() { ctr -n k8s.io images import - >/dev/null; }
entrypoint='["sleep", "infinity"]' image lab.invalid/pause:lab /usr/bin/sleep | load
image lab.invalid/etcd:lab /run/programs/etcd | load
image "lab.invalid/kube-apiserver:$version" /run/programs/kube-apiserver | load
rm -r /run/programs

mkdir -p /etc/kubernetes /var/lib/kubelet
tar -xf /run/hosts.tar -C /etc/kubernetes
cat >/root/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $address}
nodeRegistration: {name: $name}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $version
imageRepository: lab.invalid
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 198.19.255.0/24}
etcd:
  local:
    imageTag: lab
    extraArgs: [{name: initial-cluster, value: "$cluster"}]
END
for phase in 'certs all' 'kubeconfig super-admin' 'kubeconfig admin' 'etcd local' 'control-plane apiserver'; do
    # shellcheck disable=SC2086 # A phase is two words.
    kubeadm init phase $phase --config /root/kubeadm.yaml
done
# The kubelet would run a copy that somebody has left beside the manifest.
[ "$name" != cp2 ] || cp /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/manifests/etcd.yaml.bak

# The kubelet would set these for the whole kernel, which is this machine's.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
ln -s null /dev/kmsg
cat >/var/lib/kubelet/config.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: "0%"}
END
cat >/etc/systemd/system/kubelet.service <<END
[Service]
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --hostname-override=$name --node-ip=$address
Restart=always
END
systemctl start kubelet
