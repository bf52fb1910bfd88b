#!/bin/sh
# Fetches the etcd of Debian suite $2 into the folder $1: packages in debs/, programs in bin/.
# The image $3 supplies the mirror, and a keyring that is newer than Ubuntu's.
set -eu
umask 022
out=$1
suite=$2
image=$3

mirror=$(sed -n 's/^deb \(\[[^]]*\] \)\{0,1\}\([^ ]*\) bookworm main.*/\2/p' "$image/etc/apt/sources.list" | head -n 1)
work=$out/work
mkdir -p "$work/lists/partial" "$out/debs" "$out/bin"
echo "deb [target=Packages signed-by=$image/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
    >"$work/sources.list"

suite_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts=/dev/null \
        -o Dir::State::Lists="$work/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$work" \
        -o APT::Sandbox::User=root -o Acquire::Retries=3 "$@"
}
cd "$out/debs"
suite_apt update --error-on=any
suite_apt download etcd-server etcd-client
for package in *.deb; do
    dpkg-deb -x "$package" "$work/files"
done
mv "$work"/files/usr/bin/etcd* "$out/bin"
rm -rf "$work"
