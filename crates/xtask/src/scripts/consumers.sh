#!/bin/sh
# Puts the programs that our exports and recipes are for into the folder $1, unless they are there. Debian's
# packages are unpacked and not installed, so no service starts on this machine. $2 is the PATH
# in which to look for micromamba.
set -eu
umask 022
out=$1
mkdir -p "$out"

path=$2

# Arguments: a folder, a program that shows it to be complete, and the packages.
from_conda_forge() {
    folder=$out/$1
    [ ! -x "$folder/bin/$2" ] || return 0
    shift 2
    micromamba=$(PATH=$path command -v micromamba) || {
        echo "Install micromamba, or put the programs of $* in $folder/bin." >&2
        exit 1
    }
    echo "consumers: fetching $* from conda-forge" >&2
    "$micromamba" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
}

from_conda_forge kubernetes kube-apiserver kubernetes-server kubernetes-client
from_conda_forge vault vault vault
from_conda_forge minio minio minio-server age zstd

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
        patroni python3-etcd python3-idna python3-pip prometheus "$postgresql" "postgresql-client-${postgresql#*-}"
    for package in "$work"/debs/*.deb; do
        dpkg-deb -x "$package" "$work"
    done
    rm -rf "$work/debs"
    mv "$work" "$out/debian"
fi

if [ ! -d "$out/patroni" ]; then
    echo "consumers: fetching the newest Patroni with pip" >&2
    rm -rf "$out/patroni.partial"
    PYTHONPATH=$out/debian/usr/lib/python3/dist-packages /usr/bin/python3 -m pip install --quiet \
        --target "$out/patroni.partial" 'patroni[etcd3]'
    mv "$out/patroni.partial" "$out/patroni"
fi
