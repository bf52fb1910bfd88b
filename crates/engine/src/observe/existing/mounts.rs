//! Where the host has what a container sees.

use std::path::Path;

use provision_inventory::HostPath;

/// A line of `/proc/PID/mountinfo`.
struct Mount<'a> {
    device: &'a str,
    /// The folder of the file system that is mounted.
    root: &'a str,
    point: &'a str,
}

fn mounts(table: &str) -> impl Iterator<Item = Mount<'_>> {
    table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(2);
        Some(Mount { device: fields.next()?, root: fields.next()?, point: fields.next()? })
    })
}

/// The last of the deepest mounts above `path`, and the rest of the path.
fn mount_of<'a, 'p>(table: &'a str, path: &'p Path) -> Option<(Mount<'a>, &'p Path)> {
    let above = mounts(table).filter(|mount| path.starts_with(mount.point));
    let mount = above.max_by_key(|mount| mount.point.len())?;
    let rest = path.strip_prefix(mount.point).ok()?;
    Some((mount, rest))
}

/// A path as the host sees it, and the folder or file above it that the container was given.
#[derive(Debug, PartialEq)]
pub(super) struct Outside {
    pub path: HostPath,
    pub volume: HostPath,
}

/// `None` for what lies in the container's own layer, or in a file system that only it has.
pub(super) fn outside(path: &HostPath, container: &str, host: &str) -> Option<Outside> {
    let (inner, rest) = mount_of(container, Path::new(path.as_str()))?;
    let places = mounts(host).filter(|outer| outer.device == inner.device && inner.point != "/");
    let places = places.filter_map(|outer| {
        let place =
            Path::new(outer.point).join(Path::new(inner.root).strip_prefix(outer.root).ok()?);
        // Another mount may hide it there.
        let (visible, _) = mount_of(host, &place)?;
        ((visible.device, visible.root) == (outer.device, outer.root))
            .then_some((outer.root, place))
    });
    // Of several ways there, the one by the nearest mount is the one that the engine was given.
    let (_, place) = places.max_by_key(|(root, place)| {
        (place == Path::new(inner.point), root.len(), std::cmp::Reverse(place.as_os_str().len()))
    })?;
    let volume: HostPath = place.to_str().filter(|text| !text.contains('\\'))?.parse().ok()?;
    Some(Outside { path: volume.join(rest.to_str()?), volume })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_in_a_container_is_followed_to_the_host() {
        let host = "1 0 8:1 /@ / rw\n2 1 8:16 / /mnt/ssd rw\n3 1 0:9 / /run/c/rootfs rw\n\
                    4 1 8:16 /e /srv/etcd rw\n5 1 8:32 / /hidden rw\n6 1 8:48 / /hidden rw\n";
        let container = "9 0 0:9 / / rw\n10 9 8:1 /@/etc/ssl/etcd /certs ro\n11 9 8:16 /e /data rw\n\
                         12 9 0:77 / /tmp rw\n13 9 8:16 /w /data/wal rw\n14 9 8:32 / /old rw\n";
        let outside = |path: &str| {
            super::outside(&path.parse().unwrap(), container, host).map(|it| it.path.to_string())
        };
        assert_eq!(outside("/certs/ca.pem").unwrap(), "/etc/ssl/etcd/ca.pem");
        assert_eq!(outside("/data").unwrap(), "/srv/etcd");
        assert_eq!(outside("/data/wal").unwrap(), "/mnt/ssd/w");
        for private in ["/default.etcd", "/database", "/tmp/etcd", "/old"] {
            assert_eq!(outside(private), None, "{private}");
        }
    }
}
