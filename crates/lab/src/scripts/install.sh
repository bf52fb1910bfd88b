#!/bin/sh
# Gives host $1 a fresh file system in the folder $2, over the image $3, with the host key $4 and
# the authorised key $5. What tells hosts apart is a layer of its own, so that upper/ starts empty.
set -eu
umask 022
name=$1
disk=$2
image=$3

if [ -d "$disk" ]; then
    umount --lazy "$disk/root" "$disk/pristine"
    rm -rf "$disk"
fi
mkdir -p "$disk/identity/etc/ssh" "$disk/upper" "$disk/work" "$disk/root" "$disk/pristine"

cd "$image"
cp -a --parents root/.ssh/authorized_keys home/ops/.ssh/authorized_keys "$disk/identity"
cd "$disk/identity"
cp "$4" etc/ssh/ssh_host_ed25519_key
cp "$4.pub" etc/ssh/ssh_host_ed25519_key.pub
tee root/.ssh/authorized_keys <"$5" >home/ops/.ssh/authorized_keys
tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
echo "$name" >etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n' "$name" >etc/hosts

layers=lowerdir=$disk/identity:$image
mount -t overlay -o "$layers" overlay "$disk/pristine"
# With these features off, whatever changed is in upper/ in full.
mount -t overlay -o "$layers,upperdir=$disk/upper,workdir=$disk/work,index=off,metacopy=off,redirect_dir=off" \
    overlay "$disk/root"
