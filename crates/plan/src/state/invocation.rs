//! Reads a running etcd's settings as etcd itself has read them.

use provision_inventory::{Address, HostPath, Url};
use provision_spec::{is_reserved, is_setting};

use super::{Flags, Storage};

/// The arguments, without the program, over the `ETCD_*` variables.
pub fn flags<'a>(
    arguments: impl IntoIterator<Item = &'a str>,
    environment: impl IntoIterator<Item = &'a str>,
) -> Flags {
    let variables = environment.into_iter().filter_map(|line| {
        let (name, value) = line.strip_prefix("ETCD_")?.split_once('=')?;
        Some((name.to_ascii_lowercase().replace('_', "-"), value.to_owned()))
    });
    let mut given = known(variables).0;

    let mut arguments = arguments.into_iter().peekable();
    while let Some(argument) = arguments.next() {
        let flag = argument.trim_start_matches('-');
        // etcd takes no other arguments, so a word that is not a flag is the last flag's value.
        let is_value = |next: &&str| !next.starts_with('-') || next.parse::<i64>().is_ok();
        let (name, value) = flag
            .split_once('=')
            .unwrap_or_else(|| (flag, arguments.next_if(is_value).unwrap_or("true")));
        given.insert(name.to_owned(), value.to_owned());
    }
    given.retain(|name, value| matters(name, value));
    Flags(given)
}

/// Of an environment or a file, only what etcd reads: the rest may be anybody's password.
pub fn known(pairs: impl IntoIterator<Item = (String, String)>) -> Flags {
    let is_flag = |name: &str| is_setting(name) || (is_reserved(name) && name != "version");
    Flags(pairs.into_iter().filter(|(name, value)| is_flag(name) && matters(name, value)).collect())
}

/// How a member found its cluster means nothing once it has data.
fn matters(name: &str, value: &str) -> bool {
    !value.is_empty() && !name.starts_with("initial-cluster") && !name.starts_with("discovery")
}

/// The path in a flag, for a process that works in `cwd`.
pub fn path(flags: &Flags, name: &str, cwd: &HostPath) -> Option<HostPath> {
    resolve(flags.get(name)?, cwd)
}

fn resolve(path: &str, cwd: &HostPath) -> Option<HostPath> {
    if path.starts_with('/') { path.parse().ok() } else { format!("{cwd}/{path}").parse().ok() }
}

pub fn storage(flags: &Flags, cwd: &HostPath) -> Option<Storage> {
    let default = format!("{}.etcd", flags.get("name").unwrap_or("default"));
    let data_dir = resolve(flags.get("data-dir").unwrap_or(&default), cwd)?;
    let wal = match flags.get("wal-dir") {
        Some(wal) => resolve(wal, cwd)?,
        None => data_dir.join("member").join("wal"),
    };
    Some(Storage { data_dir, wal })
}

/// Go's spellings of true.
pub fn is_on(flags: &Flags, name: &str) -> bool {
    matches!(flags.get(name), Some("1" | "t" | "T" | "true" | "TRUE" | "True"))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Client,
    Peer,
    Metrics,
}

impl Port {
    /// Where it listens, as written: a Unix socket is no [`Url`].
    pub fn listeners(self, flags: &Flags) -> Vec<&str> {
        let lists = match self {
            Self::Client => [
                flags.get("listen-client-urls").or(Some("http://localhost:2379")),
                flags.get("listen-client-http-urls"),
            ],
            Self::Peer => [flags.get("listen-peer-urls").or(Some("http://localhost:2380")), None],
            Self::Metrics => [flags.get("listen-metrics-urls"), None],
        };
        lists.into_iter().flatten().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    pub fn urls(self, flags: &Flags) -> Vec<Url> {
        self.listeners(flags).into_iter().filter_map(url).collect()
    }
}

/// A listener, with `localhost` as the address that etcd binds for it.
pub fn url(listener: &str) -> Option<Url> {
    let url: Url = listener.parse().ok()?;
    Some(match url.host == Address::Dns("localhost".into()) {
        true => Url { host: Address::Ip(std::net::Ipv4Addr::LOCALHOST.into()), ..url },
        false => url,
    })
}

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host, Address::Ip(ip) if ip.is_loopback())
}

pub fn is_everywhere(url: &Url) -> bool {
    matches!(url.host, Address::Ip(ip) if ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_in_each_of_gos_spellings() {
        let arguments =
            "--name=a -data-dir /d/ --enable-v2 --quota-backend-bytes -1 --wal-dir= --debug";
        assert_eq!(
            flags(arguments.split(' '), []).to_string(),
            "--data-dir=/d/\n--debug=true\n--enable-v2=true\n--name=a\n--quota-backend-bytes=-1\n"
        );
    }

    #[test]
    fn of_the_environment_only_etcds_own_settings_are_kept() {
        let environment = [
            "ETCD_NAME=old",
            "ETCD_SNAPSHOT_COUNT=5",
            "ETCD_ROOT_PASSWORD=secret",
            "ETCD_DISCOVERY_PASSWORD=secret",
            "ETCD_VERSION=3.4.1",
            "ETCDCTL_USER=root:secret",
        ];
        let read = flags(["--name", "new"], environment);
        assert_eq!(read.to_string(), "--name=new\n--snapshot-count=5\n");
    }

    #[test]
    fn data_is_found_where_etcd_puts_it() {
        let cwd = "/var/lib/etcd".parse().unwrap();
        let found = |arguments: &[&'static str]| {
            storage(&flags(arguments.iter().copied(), []), &cwd)
                .map(|storage| storage.wal.to_string())
        };
        assert_eq!(found(&["--name=a"]).unwrap(), "/var/lib/etcd/a.etcd/member/wal");
        assert_eq!(found(&["--data-dir=./d"]).unwrap(), "/var/lib/etcd/d/member/wal");
        assert_eq!(found(&["--data-dir=/d/", "--wal-dir=/w"]).unwrap(), "/w");
        assert_eq!(found(&["--data-dir=../d"]), None);
    }
}
