# shellcheck shell=sh disable=SC2013,SC2154 # Paths in /proc hold no spaces, and look sets seen.
# Reads what a host has of Kubernetes.

# Arguments: a manifest or nothing, and the API server's command. The rest of that may be secret.
see_api_server() {
    flags=$(printf '%s\n' "$2" | grep -oE -e "--etcd-[a-z]+[= ][^ \"']+")
    emit api-server "$1" "$flags"
    emit_file api-client "$(printf '%s\n' "$flags" | sed -n 's/^--etcd-certfile.//p' | tail -n 1)"
}

# Arguments: the folder that `kubeadm reset` empties, and the peer port.
see_kubernetes() {
    if command -v kubeadm >/dev/null || [ -x /usr/local/bin/kubeadm ] || [ -x /opt/bin/kubeadm ] ||
        [ -f /var/lib/kubelet/kubeadm-flags.env ]; then
        inode=''
        [ ! -d "$1" ] || { look "$1" stat -L -c %d:%i -- "$1" && inode=$seen; }
        look "$1" readlink -m -- "$1" && emit kubeadm "$seen" "$inode"
    fi
    for manifest in /etc/kubernetes/manifests/*; do
        if [ -f "$manifest" ] && look "$manifest" allowing 1 grep -E "^[^#]*listen-peer-urls.*:$2([^0-9]|\$)" "$manifest"; then
            [ -z "$seen" ] || emit etcd-manifest "$manifest"
        fi
    done
    manifest=/etc/kubernetes/manifests/kube-apiserver.yaml
    if [ -f "$manifest" ] && look "$manifest" allowing 1 grep -v '^ *#' "$manifest"; then
        see_api_server "$manifest" "$seen"
    fi
    for name in $(grep -lsx kube-apiserver /proc/[0-9]*/comm); do
        see_api_server '' "$(tr '\000' ' ' <"${name%/comm}/cmdline")"
    done
}
