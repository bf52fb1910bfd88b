#!/bin/sh
# Builds the hosts' root file system in the folder $1, from the Debian mirror $2 if that is not empty.
# $3 is the suite, and $4 lists further packages.
set -eu
umask 022
root=$1
mirror=$2
suite=$3

configured_mirror() {
    # shellcheck disable=SC2016 # apt expands this itself.
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1
}
[ -n "$mirror" ] || mirror=$(configured_mirror)
if [ -z "$mirror" ]; then
    # apt learns whose archive a source is only by reading it.
    apt-get update -qq || true
    mirror=$(configured_mirror)
fi

# Proxies and the like apply to this download too.
options=$(mktemp)
trap 'rm -f "$options"' EXIT
apt-config dump | grep -E '^Acquire::(https?::|Check-|Retries)' >"$options" || true

mmdebstrap --mode=root --variant=minbase \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --aptopt="$options" \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --include="systemd,systemd-sysv,dbus,openssh-server,iproute2,procps,passwd,adduser,$4" \
    "$suite" "$root" ${mirror:+"deb $mirror $suite main"} </dev/null

chroot "$root" useradd --create-home --shell /bin/bash ops
chroot "$root" install -d -m 700 /root/.ssh
chroot "$root" install -d -m 700 -o ops -g ops /home/ops/.ssh
chroot "$root" install -m 600 /dev/null /root/.ssh/authorized_keys
chroot "$root" install -m 600 -o ops -g ops /dev/null /home/ops/.ssh/authorized_keys

cd "$root"
# Debian installs these two beside the programs that Ubuntu has replaced with them.
for program in usr/lib/cargo/bin/coreutils/* usr/lib/cargo/bin/sudo; do
    [ ! -e "$program" ] || ln -sf "/$program" usr/bin/
done
rm -f etc/systemd/system/*.wants/containerd.* etc/systemd/system/*.wants/docker.* \
    etc/systemd/system/*.wants/firewalld.*
mkdir -p etc/sudoers.d
[ -f etc/sudoers ] || echo '@includedir /etc/sudoers.d' >etc/sudoers
echo 'ops ALL=(ALL:ALL) NOPASSWD: ALL' >etc/sudoers.d/ops
chmod 440 etc/sudoers.d/ops
rm -f etc/ssh/ssh_host_* etc/apt/apt.conf.d/99mmdebstrap etc/update-motd.d/*
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >etc/ssh/sshd_config.d/lab.conf

# There is no name server in a lab, so a lookup must fail at once.
: >etc/resolv.conf
sed -i 's/^hosts:.*/hosts: files/' etc/nsswitch.conf

mkdir -p etc/systemd/journald.conf.d etc/systemd/system/ssh.service.d
printf '[Journal]\nStorage=volatile\nRuntimeMaxUse=64M\n' >etc/systemd/journald.conf.d/lab.conf
rm -rf var/log/journal
# Until that unit has run, only root may log in, and an answer from sshd would not mean "ready".
printf '[Unit]\nAfter=systemd-user-sessions.service\n' >etc/systemd/system/ssh.service.d/lab.conf

ln -sf /lib/systemd/system/multi-user.target etc/systemd/system/default.target
for unit in \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer fstrim.timer \
    systemd-tmpfiles-clean.timer e2scrub_reap.service getty.target console-getty.service \
    systemd-logind.service systemd-journal-flush.service systemd-journal-catalog-update.service \
    systemd-update-utmp.service systemd-update-utmp-runlevel.service systemd-update-done.service \
    systemd-firstboot.service systemd-sysusers.service systemd-remount-fs.service \
    systemd-network-generator.service systemd-pstore.service systemd-binfmt.service ldconfig.service \
    systemd-ask-password-console.path systemd-ask-password-wall.path systemd-initctl.socket \
    dev-hugepages.mount sys-fs-fuse-connections.mount sys-kernel-config.mount \
    sys-kernel-debug.mount sys-kernel-tracing.mount; do
    ln -sf /dev/null "etc/systemd/system/$unit"
done
# Generators run at boot and at every daemon-reload. Those for fstab and init scripts stay.
mkdir -p etc/systemd/system-generators
for generator in lib/systemd/system-generators/*; do
    case $generator in
    *-fstab-* | *-sysv-*) ;;
    *) ln -s /dev/null "etc/systemd/system-generators/${generator##*/}" ;;
    esac
done
# What the first boot would create belongs to the image, so that a fresh host does not differ from it.
ln -s /dev/null etc/tmpfiles.d/x11.conf
mount -t proc proc proc
chroot . systemd-tmpfiles --create --exclude-prefix=/dev --exclude-prefix=/proc \
    --exclude-prefix=/sys --exclude-prefix=/run
umount proc
