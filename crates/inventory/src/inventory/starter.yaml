# yaml-language-server: $schema=cluster.schema.json
name: NAME

# Set this to true once the cluster exists and matters. It is then never bootstrapped or reset.
protect: false

etcd:
  version: 3.5.33
  # Not the default of /var/lib/etcd, which `kubeadm reset` empties on a host with Kubernetes.
  data_dir: /var/lib/etcd-data
  # settings:
  #   quota-backend-bytes: 8589934592

# What is left out here comes from ~/.ssh/config and the SSH agent.
# ssh:
#   user: ops
#   key: ~/.ssh/id_ed25519

# Put your hosts here. Three members survive the loss of one, and five the loss of two.
members:
  - name: etcd1
    address: 192.0.2.11
  - name: etcd2
    address: 192.0.2.12
  - name: etcd3
    address: 192.0.2.13
