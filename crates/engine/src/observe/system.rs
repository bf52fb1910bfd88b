//! Reads what the kernel and the C library say of addresses and mounts.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;

use itertools::Itertools;

/// From the local routes in `/proc/net/fib_trie`, and from `/proc/net/if_inet6`.
pub(crate) fn addresses(fib_trie: &str, if_inet6: &str) -> BTreeSet<IpAddr> {
    let v4 = fib_trie.lines().filter_map(|line| line.trim().strip_prefix("|-- ")?.parse().ok());
    let v4 = v4.filter(|ip: &std::net::Ipv4Addr| !ip.is_loopback() && !ip.is_link_local());
    let v6 = if_inet6.split_terminator('\n').filter_map(|line| {
        u128::from_str_radix(line.split_whitespace().next()?, 16).ok().map(Ipv6Addr::from)
    });
    let v6 = v6.filter(|ip| !ip.is_loopback() && !ip.is_unicast_link_local());
    v4.map(IpAddr::from).chain(v6.map(IpAddr::from)).collect()
}

/// From `getent ahosts`.
pub(super) fn resolved(answer: &str) -> Vec<IpAddr> {
    let found = answer.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok());
    found.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The mount points in `/etc/fstab`, one a line.
pub(super) fn planned_mounts(fstab: &str) -> String {
    let entries = fstab.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    entries.filter_map(|line| line.split_whitespace().nth(1)).join("\n")
}

/// The deepest of the mount points that `dir` is at or under. Each line has one, and may go on with its options.
pub(super) fn mount_of<'a>(dir: &str, mounts: &'a str) -> Option<&'a str> {
    mount_with_options(dir, mounts).map(|(mount, _)| mount)
}

pub(super) fn mount_with_options<'a>(dir: &str, mounts: &'a str) -> Option<(&'a str, &'a str)> {
    let mounts = mounts.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let above =
        mounts.filter(|(mount, _)| mount.starts_with('/') && Path::new(dir).starts_with(mount));
    above.max_by_key(|(mount, _)| mount.len())
}

/// `/proc/net/tcp` prints an address as words in the host's byte order, which on all of etcd's
/// architectures but s390x is little-endian.
pub(super) fn kernel_address(text: &str) -> Option<IpAddr> {
    let mut bytes = hex::decode(text).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let v4 = <[u8; 4]>::try_from(bytes.as_slice()).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes.as_slice()).map(IpAddr::from)).ok().map(|ip| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_addresses_leave_out_loopback_and_link_local() {
        let v4 =
            "   |-- 127.0.0.1\n      /32 host LOCAL\n--\n   |-- 192.0.2.7\n      /32 host LOCAL\n";
        let v6 = "00000000000000000000000000000001 01 80 10 80 lo\n\
                  fe800000000000000000000000000002 02 40 20 80 eth0\n\
                  20010db8000000000000000000000007 02 40 00 80 eth0\n";
        let found: Vec<_> = addresses(v4, v6).iter().map(ToString::to_string).collect();
        assert_eq!(found, ["192.0.2.7", "2001:db8::7"]);
    }

    #[test]
    fn fstab_is_read_past_comments_tabs_and_windows_line_ends() {
        let fstab =
            "# /dev/a /old ext4\n\n  UUID=1\t/var/lib/etcd\text4 defaults 0 2\r\n/swap none swap\n";
        assert_eq!(planned_mounts(fstab), "/var/lib/etcd\nnone");
    }

    #[test]
    fn a_mount_covers_whole_components_only() {
        assert_eq!(mount_of("/var/lib/etcd", "/\n/var/lib/etc\n/var\nnone\n"), Some("/var"));
    }
}
