//! Jump chains, and the check on names that may reach the user's `ProxyCommand`.

use crate::{ConnectError, Stage, Target};

/// `ssh` pastes host and user names into shell commands from the user's configuration, so an
/// inventory must not be able to put shell syntax or an option there.
pub(crate) fn check_names(target: &Target) -> Result<(), ConnectError> {
    let plain = |text: &str, extra: &str| {
        !text.is_empty()
            && !text.starts_with('-')
            && text.chars().all(|c| c.is_alphanumeric() || extra.contains(c))
    };
    // Directory accounts are spelled DOMAIN\name; a last backslash would escape what follows it.
    let bad_user = |user: &&str| !plain(user, "._-@+:\\") || user.ends_with('\\');
    let message = if !plain(&target.host, "._-:%+/") {
        format!("{:?} is not a host name or address", target.host)
    } else if let Some(user) = target.user.as_deref().filter(bad_user) {
        format!("{user:?} is not a user name")
    } else {
        return Ok(());
    };
    Err(ConnectError {
        stage: Stage::Name,
        hop: target.host.escape_debug().to_string(),
        message,
        hint: "give the host, user and port each under its own key of ssh".into(),
    })
}

impl Target {
    /// Reads `[user@]host[:port]`.
    pub fn parse(destination: &str) -> Option<Self> {
        last_jump(destination, &Self::default()).filter(|target| target.jump.is_none())
    }
}

/// Splits a chain into the jump host nearest to `behind` and the chain that leads to it.
///
/// The jump host shares the key and the known-hosts settings of `behind`. It gets neither the
/// passwords nor the pin, which belong to another machine.
pub(crate) fn last_jump(chain: &str, behind: &Target) -> Option<Target> {
    let (earlier, last) = match chain.rsplit_once(',') {
        Some((earlier, last)) => (Some(earlier.trim().to_owned()), last.trim()),
        None => (None, chain.trim()),
    };
    let last = last.strip_prefix("ssh://").unwrap_or(last);
    let (user, address) = match last.rsplit_once('@') {
        Some((user, address)) => (Some(user.to_owned()), address),
        None => (None, last),
    };
    let (host, port) = match address.strip_prefix('[') {
        Some(bracketed) => match bracketed.split_once(']')? {
            (host, "") => (host, None),
            (host, rest) => (host, Some(rest.strip_prefix(':')?)),
        },
        None => match address.split_once(':') {
            Some((host, port)) if !port.contains(':') => (host, Some(port)),
            _ => (address, None),
        },
    };
    let port = port.map(str::parse::<std::num::NonZeroU16>).transpose().ok()?;
    (!host.is_empty()).then(|| Target {
        host: host.to_owned(),
        port: port.map(Into::into),
        user,
        jump: earlier,
        key: behind.key.clone(),
        known_hosts: behind.known_hosts.clone(),
        host_keys: behind.host_keys,
        ..Target::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Secret;

    #[test]
    fn chains_are_taken_apart_from_the_end() {
        let behind = Target { password: Some(Secret::new("x".into())), ..Target::default() };
        let jump = last_jump("a, b:2,me@corp@[2001:db8::1]:2222", &behind).unwrap();
        assert_eq!(jump.host, "2001:db8::1");
        assert_eq!((jump.user.as_deref(), jump.port), (Some("me@corp"), Some(2222)));
        assert_eq!(jump.jump.as_deref(), Some("a, b:2"));
        assert_eq!(jump.password, None);
        assert_eq!(last_jump("ssh://b:2", &behind).unwrap().port, Some(2));
        assert_eq!(last_jump("2001:db8::1", &behind).unwrap().port, None);
        for bad in ["", "a,", "a:0", "a:http", "[::1", "[::1]2", "me@"] {
            assert!(last_jump(bad, &behind).is_none(), "{bad}");
        }
    }

    #[test]
    fn names_cannot_carry_options_or_shell_syntax() {
        let check = |host: &str, user: &str| {
            check_names(&Target { host: host.into(), user: Some(user.into()), ..Target::default() })
        };
        assert!(check("fe80::1%eth0", "CORP\\me").is_ok());
        for bad in ["", "-oProxyCommand=x", "a b", "$(x)", "a;b", "a\nb", "`x`", "a\\"] {
            assert!(check(bad, "me").is_err(), "{bad}");
            assert!(check("host", bad).is_err(), "{bad}");
        }
    }
}
