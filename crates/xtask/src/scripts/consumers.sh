#!/bin/sh
# Puts the programs that use our exports into the folder $1, unless they are there. Debian's
# packages are unpacked and not installed, so no service starts on this machine. $2 is the PATH
# in which to look for micromamba.
set -eu
umask 022
out=$1
mkdir -p "$out"

if [ ! -x "$out/kubernetes/bin/kube-apiserver" ]; then
    micromamba=$(PATH=$2 command -v micromamba) || {
        echo "Install micromamba, or put kube-apiserver, kubeadm and kubectl in $out/kubernetes/bin." >&2
        exit 1
    }
    echo "consumers: fetching Kubernetes from conda-forge" >&2
    "$micromamba" create --quiet --yes --prefix "$out/kubernetes" --override-channels --channel conda-forge \
        kubernetes-server kubernetes-client
fi

if [ ! -d "$out/debian" ]; then
    echo "consumers: fetching Patroni, PostgreSQL and Prometheus from Debian" >&2
    work=$out/debian.partial
    rm -rf "$work"
    mkdir -p "$work/debs/partial"
    apt-get update -qq || true
    postgresql=$(apt-cache depends postgresql | sed -n 's/^ *Depends: \(postgresql-[0-9]*\)$/\1/p')
    # This takes the named packages, and whatever they need that this machine lacks.
    apt-get install -qq --download-only --reinstall --no-install-recommends \
        -o Dir::Cache::archives="$work/debs" -o APT::Sandbox::User=root -o Debug::NoLocking=true \
        patroni python3-etcd python3-idna prometheus "$postgresql" "postgresql-client-${postgresql#*-}"
    for package in "$work"/debs/*.deb; do
        dpkg-deb -x "$package" "$work"
    done
    rm -rf "$work/debs"
    mv "$work" "$out/debian"
fi
