//! Checks settings against a version, and spells them the way that version wants.

use std::collections::BTreeMap;

use crate::flags::{EXPERIMENTAL, FEATURE_GATES, FLAGS, Flag, reserved};
use crate::value::{is_count, is_duration};
use crate::{Version, nearest};

pub(crate) const COMPACTION_MODE: &str = "auto-compaction-mode";
pub(crate) const RETENTION: &str = "auto-compaction-retention";

type Settings = BTreeMap<String, String>;

/// A setting that etcd would refuse or misread, or that is not the inventory's to make.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SettingError {
    /// The key at fault, as the caller spelled it.
    pub key: String,
    pub message: String,
    pub hint: String,
}

impl SettingError {
    fn new(key: &str, message: String, hint: impl Into<String>) -> Self {
        Self { key: key.to_owned(), message, hint: hint.into() }
    }

    pub fn hint(&self) -> String {
        self.hint.clone()
    }
}

/// The flags, without dashes in front, that give `version` these settings. A setting may be given
/// by the name that it has in any version.
pub fn render_settings(settings: &Settings, version: Version) -> Result<Settings, SettingError> {
    let mut checked = BTreeMap::new();
    let mut rendered = Settings::new();
    let mut gates = Vec::new();
    for (key, value) in settings {
        for (flag, value) in resolve(key, value)? {
            check_available(key, flag, version)?;
            let value = flag.kind.check(value).map_err(|expected| {
                let message = format!("{value:?} does not fit the setting `{key}`");
                SettingError::new(key, message, format!("write {expected}"))
            })?;
            if let Some((other, _)) = checked.insert(flag.name, (key, value.clone())) {
                let message = format!("`{other}` and `{key}` set the same thing");
                let hint = "keep one; it is renamed to suit each etcd version";
                return Err(SettingError::new(key, message, hint));
            }
            if flag.experimental_through.is_some_and(|line| version.minor_line() <= line) {
                rendered.insert(format!("{EXPERIMENTAL}{}", flag.name), value);
            } else if let Some(gate) = flag.gate {
                gates.push(format!("{gate}={value}"));
            } else {
                rendered.insert(flag.name.to_owned(), value);
            }
        }
    }
    if !gates.is_empty() {
        gates.sort();
        rendered.insert(FEATURE_GATES.to_owned(), gates.join(","));
    }
    check_checkpoints(&checked)?;
    check_timing(&rendered)?;
    check_peer_rules(&rendered)?;
    check_retention(&rendered)?;
    Ok(rendered)
}

/// `base` with `over` laid on top. A setting in `over` replaces that setting under any name, and
/// feature gates are merged one by one. Keys that mean nothing are kept, for the check to find.
pub fn overlay_settings(base: &Settings, over: &Settings) -> Settings {
    let replaced: Vec<&str> = over
        .iter()
        .flat_map(|(key, value)| resolve(key, value).unwrap_or_default())
        .map(|(flag, _)| flag.name)
        .collect();
    let is_replaced = |key: &str, value: &str| {
        resolve(key, value).is_ok_and(|set| set.iter().any(|(f, _)| replaced.contains(&f.name)))
    };
    let mut merged = base.clone();
    let base_gates = merged.remove(FEATURE_GATES).unwrap_or_default();
    merged.retain(|key, value| !is_replaced(key, value));
    merged.extend(over.clone());

    let kept = gate_list(&base_gates).filter(|gate| !is_replaced(FEATURE_GATES, gate));
    let gates: Vec<&str> = kept.chain(over.get(FEATURE_GATES).map(String::as_str)).collect();
    if !gates.is_empty() {
        merged.insert(FEATURE_GATES.to_owned(), gates.join(","));
    }
    merged
}

fn gate_list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|gate| !gate.is_empty())
}

/// The settings that one key stands for: several in the case of `feature-gates`.
fn resolve<'a>(key: &str, value: &'a str) -> Result<Vec<(&'static Flag, &'a str)>, SettingError> {
    if key == FEATURE_GATES {
        return gate_list(value).map(resolve_gate).collect();
    }
    Flag::named(key).map(|flag| vec![(flag, value)]).ok_or_else(|| unknown(key))
}

fn resolve_gate(entry: &str) -> Result<(&'static Flag, &str), SettingError> {
    let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
    let found = FLAGS.iter().find(|flag| flag.gate == Some(name.trim()));
    found.map(|flag| (flag, value.trim())).ok_or_else(|| {
        let gates: Vec<&str> = FLAGS.iter().filter_map(|flag| flag.gate).collect();
        let hint = match nearest(name, gates.iter().copied()) {
            Some(gate) => format!("did you mean `{gate}`?"),
            None => format!("the gates are {}", gates.join(", ")),
        };
        SettingError::new(FEATURE_GATES, format!("etcd has no feature gate {name:?}"), hint)
    })
}

fn unknown(key: &str) -> SettingError {
    // People paste these from command lines and environment files.
    let plain = key.to_lowercase().replace('_', "-");
    let plain = plain.trim_start_matches('-').trim_start_matches("etcd-");
    if let Some(instead) = reserved(plain) {
        let message = format!("`{key}` is managed by etcdctl-provision and cannot be set");
        return SettingError::new(key, message, instead);
    }
    let names: Vec<String> = FLAGS.iter().flat_map(Flag::names).collect();
    let names = || names.iter().map(String::as_str).chain([FEATURE_GATES]);
    let prefixed = format!("{EXPERIMENTAL}{plain}");
    let hint = match nearest(plain, names()).or_else(|| names().find(|name| *name == prefixed)) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "use a flag from `etcd --help`, without the dashes in front".to_owned(),
    };
    SettingError::new(key, format!("etcd has no setting `{}`", key.escape_debug()), hint)
}

fn check_available(key: &str, flag: &Flag, version: Version) -> Result<(), SettingError> {
    let line = version.minor_line();
    let oldest = flag.oldest_from(line);
    let hint = if line > flag.last {
        format!("remove it; {} is the last to have it", flag.last)
    } else if version < oldest {
        format!("remove it, or set `etcd.version` to {oldest} or later")
    } else {
        return Ok(());
    };
    let what = match flag.gate {
        Some(gate) if key == FEATURE_GATES => format!("the feature gate `{gate}`"),
        _ => format!("the setting `{key}`"),
    };
    Err(SettingError::new(key, format!("etcd {version} does not have {what}"), hint))
}

/// etcd refuses to start if it is told to persist lease checkpoints but not to make them.
fn check_checkpoints(checked: &BTreeMap<&str, (&String, String)>) -> Result<(), SettingError> {
    let turned_on_by = |name| checked.get(name).filter(|(_, on)| on == "true").map(|(key, _)| key);
    match turned_on_by("enable-lease-checkpoint-persist") {
        Some(key) if turned_on_by("enable-lease-checkpoint").is_none() => Err(SettingError::new(
            key,
            "lease checkpoints are to be persisted, but they are not turned on".to_owned(),
            "add LeaseCheckpoint=true to `feature-gates`",
        )),
        _ => Ok(()),
    }
}

/// etcd refuses to start with both.
fn check_peer_rules(flags: &Settings) -> Result<(), SettingError> {
    let [by_name, by_host] = ["peer-cert-allowed-cn", "peer-cert-allowed-hostname"];
    match flags.contains_key(by_name) && flags.contains_key(by_host) {
        true => Err(SettingError::new(
            by_name,
            format!("etcd takes `{by_name}` or `{by_host}`, and not both"),
            "remove both, and the peer port admits the members and nobody else",
        )),
        false => Ok(()),
    }
}

/// etcd refuses to start unless an election lasts between five heartbeats and 50 seconds.
fn check_timing(flags: &Settings) -> Result<(), SettingError> {
    const HEARTBEAT: &str = "heartbeat-interval";
    const ELECTION: &str = "election-timeout";
    let read = |key| flags.get(key).and_then(|value| value.parse::<u64>().ok());
    let (heartbeat, election) = (read(HEARTBEAT).unwrap_or(100), read(ELECTION).unwrap_or(1000));
    if heartbeat == 0 {
        let message = format!("`{HEARTBEAT}` cannot be 0");
        return Err(SettingError::new(HEARTBEAT, message, "remove it to get 100 ms"));
    }
    if election > 50_000 {
        let message = format!("`{ELECTION}` is {election} ms, which is more than etcd allows");
        return Err(SettingError::new(ELECTION, message, "lower it to 50000 or less"));
    }
    if election < heartbeat.saturating_mul(5) {
        return Err(SettingError::new(
            if flags.contains_key(ELECTION) { ELECTION } else { HEARTBEAT },
            format!(
                "`{ELECTION}` ({election} ms) must be at least 5 times `{HEARTBEAT}` \
                 ({heartbeat} ms)"
            ),
            "set both; the usual ratio is 10 to 1",
        ));
    }
    Ok(())
}

/// In revision mode etcd would take `1h` for that many nanoseconds' worth of revisions.
fn check_retention(flags: &Settings) -> Result<(), SettingError> {
    let Some(value) = flags.get(RETENTION) else { return Ok(()) };
    let mode = flags.get(COMPACTION_MODE).map_or("periodic", String::as_str);
    let hint = match mode {
        _ if is_count(value) => return Ok(()),
        "revision" => "write the number of revisions to keep",
        _ if is_duration(value) => return Ok(()),
        _ => "write a duration such as 30m or 72h",
    };
    let message = format!("{value:?} does not fit `{RETENTION}` in {mode} mode");
    Err(SettingError::new(RETENTION, message, hint))
}
