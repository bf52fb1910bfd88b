# shellcheck shell=sh
# Starts Docker, with the image lab.invalid/etcd. The lab's hosts have no iptables rules to give it.
mkdir -p /etc/docker
echo '{"iptables": false, "ip-forward": false, "bip": "198.19.254.1/24", "storage-driver": "vfs"}' \
    >/etc/docker/daemon.json
systemctl start docker
image lab.invalid/etcd:latest /run/programs/etcd | docker load --quiet
rm -r /run/programs
