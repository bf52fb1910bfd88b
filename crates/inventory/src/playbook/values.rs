//! What each kind of value in a playbook may be, once it is rendered.

use provision_spec::Tool;

use crate::HostPath;
use crate::input::Scalar;
use crate::name::is_made_of;

impl Scalar for HostPath {
    const WHAT: &str = "a path on the host";
    const HINT: &str = "write an absolute path below `/`, without `..` or control characters";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok().filter(|path: &Self| path.as_str() != "/")
    }
}

impl Scalar for Tool {
    const WHAT: &str = "a program of etcd's";
    const HINT: &str = "write etcd, etcdctl or etcdutl";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

pub(crate) struct Account(pub String);

impl Scalar for Account {
    const WHAT: &str = "the name of a user or group";
    const HINT: &str = "use a letter or `_`, then up to 31 letters, digits, `_` or `-`";

    fn read(text: &str) -> Option<Self> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        (starts_well && text.len() <= 32 && is_made_of(text, "_-")).then(|| Self(text.to_owned()))
    }
}

pub(crate) struct Mode(pub u32);

impl Scalar for Mode {
    const WHAT: &str = "a file mode";
    const HINT: &str = "write three or four octal digits, as in \"0644\"";

    fn read(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let fits = (3..=5).contains(&digits.len()) && !digits.starts_with('+');
        u32::from_str_radix(digits, 8).ok().filter(|mode| fits && *mode <= 0o7777).map(Self)
    }
}

pub(crate) struct UnitName(pub String);

impl Scalar for UnitName {
    const WHAT: &str = "the name of a systemd unit";
    const HINT: &str = "write it with its suffix, as in backup.service or backup.timer";

    fn read(text: &str) -> Option<Self> {
        const KINDS: [&str; 9] =
            ["automount", "mount", "path", "service", "slice", "socket", "swap", "target", "timer"];
        let (stem, kind) = text.rsplit_once('.')?;
        let is_plain = is_made_of(stem, "._-:@\\") && !stem.starts_with(['-', '.']);
        (is_plain && text.len() <= 255 && KINDS.contains(&kind)).then(|| Self(text.to_owned()))
    }
}

pub(crate) struct SysctlKey(pub String);

impl Scalar for SysctlKey {
    const WHAT: &str = "the name of a kernel parameter";
    const HINT: &str = "write it with dots, as in vm.swappiness";

    fn read(text: &str) -> Option<Self> {
        let is_plain = text.split('.').all(|part| is_made_of(part, "_-"));
        (is_plain && text.contains('.') && !text.starts_with('-')).then(|| Self(text.to_owned()))
    }
}

pub(crate) struct OneLine(pub String);

impl Scalar for OneLine {
    const WHAT: &str = "one line of text";
    const HINT: &str = "write a value that is not empty and has no tabs or line breaks";

    fn read(text: &str) -> Option<Self> {
        (!text.trim().is_empty() && !text.contains(char::is_control)).then(|| Self(text.to_owned()))
    }
}

pub(crate) struct Script(pub String);

impl Scalar for Script {
    const WHAT: &str = "a shell command";
    const HINT: &str = "write a command, or use `when` to leave the task out";

    fn read(text: &str) -> Option<Self> {
        String::read(text).filter(|text| !text.trim().is_empty()).map(Self)
    }
}
