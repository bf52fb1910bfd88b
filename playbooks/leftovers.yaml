# What other installers leave on a host. The audit reports what it finds of these, and
# `reset --purge` clears it. This file is built into the binary. To add an installer, add a layout
# with these keys, and run `cargo test -p etcdctl-provision-engine catalogue`.
#
#   origin   the name to show; a path in several layouts counts for the one that the host has most of
#   files    files that a purge deletes
#   folders  folders that it deletes once they are empty
#   data     data directories, which it saves first
#   units    helper units in /etc/systemd/system, such as a backup timer
#   keep     {path, what}, which is only reported; `with: TEXT` asks for a file that holds that text
#
# A `*` matches within one name, and its path has to say `etcd` or `kube` too.

# A start-up file that calls one of these, where it is not installed, is reported in any shell.
programs: [calicoctl, crictl, docker, etcd, etcdadm, etcdctl, etcdutl, ezctl, helm, kk, kubeadm,
           kubectl, nerdctl]

layouts:
  - origin: KubeKey
    units: [backup-etcd.service, backup-etcd.timer]
    files:
      - /usr/local/bin/etcd
      - /usr/local/bin/etcdctl
      - /usr/local/bin/etcdutl
      - /usr/local/bin/kube-scripts/*etcd*
      - /usr/local/bin/kube-scripts/initOS.sh
      - /etc/etcd.env
      - /etc/ssl/etcd/ssl/*.pem
      - /etc/ssl/etcd/ssl/*.crt
      - /etc/ssl/etcd/ssl/*.key
    folders: [/usr/local/bin/kube-scripts, /etc/ssl/etcd, /etc/ssl/etcd/ssl]
    data: [/var/lib/etcd]
    keep:
      - {path: /var/backups/kube_etcd, what: backups of etcd}
      - {path: /var/lib/etcd-backup, what: backups of etcd}
      - {path: /etc/hosts, with: kubekey hosts BEGIN, what: a block of host names}

  - origin: Kubespray
    files:
      - /usr/local/bin/etcd
      - /usr/local/bin/etcd-events
      - /usr/local/bin/etcdctl
      - /usr/local/bin/etcdctl.sh
      - /usr/local/bin/etcdutl
      - /usr/local/bin/etcd-scripts/*.sh
      - /etc/etcd.env
      - /etc/etcd-events.env
      - /etc/ssl/etcd/openssl.conf
      - /etc/ssl/etcd/ssl/*.pem
    folders: [/usr/local/bin/etcd-scripts, /etc/ssl/etcd, /etc/ssl/etcd/ssl]
    data: [/var/lib/etcd, /var/lib/etcd-events]
    keep:
      - {path: /var/backups/etcd-2*, what: a backup of etcd}
      - {path: /tmp/releases/etcd-*, what: a download of etcd}
      - {path: /etc/bash_completion.d/helm.sh, what: "helm's completion script"}
      # Deleting an anchor does nothing until the system's bundle is rebuilt.
      - {path: /usr/local/share/ca-certificates/etcd-ca.crt, what: a CA that the system trusts}
      - {path: /etc/pki/ca-trust/source/anchors/etcd-ca.crt, what: a CA that the system trusts}
      - {path: /etc/pki/trust/anchors/etcd-ca.pem, what: a CA that the system trusts}

  - origin: kubeasz
    files:
      - /opt/kube/bin/etcd
      - /opt/kube/bin/etcdctl
      - /opt/kube/bin/etcdutl
      - /etc/kubernetes/ssl/etcd.pem
      - /etc/kubernetes/ssl/etcd-key.pem
      - /etc/etcd/ssl/*.pem
    folders: [/etc/etcd, /etc/etcd/ssl]
    data: [/var/lib/etcd]
    keep:
      - {path: /etc/kubernetes/ssl/ca.pem, what: the CA of Kubernetes}
      - {path: /etc/kubernetes/ssl/ca-key.pem, what: "the key of Kubernetes' CA"}
      - {path: /etcd_backup, what: backups of etcd}
      - {path: /backup/k8s, what: backups of etcd}
      - {path: /opt/kubeasz_prepare_tasks, what: a mark that the host was prepared}
      - {path: /etc/profile.d/pinerolo_profile.sh, what: a limit on core dumps}
      - {path: /etc/hosts, with: easzlab.io.local, what: the name of a registry}

  - origin: etcdadm
    files:
      - /opt/bin/etcd
      - /opt/bin/etcdctl
      - /opt/bin/etcdctl.sh
      - /etc/etcd/etcd.env
      - /etc/etcd/etcdctl.env
      - /etc/etcd/pki/*.crt
      - /etc/etcd/pki/*.key
      - /var/cache/etcdadm/etcd/*/etcd-*
    folders:
      - /etc/etcd
      - /etc/etcd/pki
      - /var/cache/etcdadm
      - /var/cache/etcdadm/etcd
      - /var/cache/etcdadm/etcd/*
    data: [/var/lib/etcd]

  - origin: kubeadm
    files:
      - /etc/kubernetes/manifests/etcd.yaml
      - /etc/kubernetes/pki/etcd/*.crt
      - /etc/kubernetes/pki/etcd/*.key
    folders: [/etc/kubernetes/pki/etcd]
    data: [/var/lib/etcd]
    keep:
      - {path: /etc/kubernetes/pki/apiserver-etcd-client.*, what: "the API server's credentials"}
      - {path: /etc/kubernetes/tmp/kubeadm-backup-etcd-*, what: a backup of etcd}

  - origin: Debian's etcd-server package
    files: [/usr/bin/etcd, /etc/default/etcd, /etc/init.d/etcd]
    data: [/var/lib/etcd/default]

  - origin: the etcd rpm
    files: [/usr/bin/etcd, /etc/etcd/etcd.conf, /etc/etcd/etcd.conf.rpmsave]
    folders: [/etc/etcd]
    data: [/var/lib/etcd/default.etcd]

  - origin: an installation by hand in /opt/kubernetes
    files:
      - /opt/kubernetes/bin/etcd
      - /opt/kubernetes/bin/etcdctl
      - /opt/kubernetes/cfg/etcd
      - /opt/kubernetes/ssl/server.pem
      - /opt/kubernetes/ssl/server-key.pem
    data: [/var/lib/etcd/default.etcd]
    keep:
      - {path: /opt/kubernetes/ssl/ca.pem, what: a CA that Kubernetes may share}
      - {path: /opt/kubernetes/ssl/ca-key.pem, what: the key of a CA that Kubernetes may share}

  - origin: an installation by hand in /opt/etcd
    files: [/usr/bin/etcd, /etc/kubernetes/pki/etcd/*.pem]
    folders: [/etc/kubernetes/pki/etcd]
    data: [/opt/etcd]
