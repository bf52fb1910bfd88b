//! From another tool's tunables to the `settings` that keep etcd behaving as it does.

use std::collections::BTreeMap;

use provision_inventory::input::has_url_credentials;
use provision_inventory::name::is_made_of;
use provision_spec::{
    DEFAULTS_EDITION, Line, SettingError, Version, default_settings, overlay_settings,
    render_settings,
};

use crate::node::{Fields, NamedNode};
use crate::notes::Notes;
use crate::{Remark, RemarkKind, Value};

pub(crate) type Settings = BTreeMap<String, Value<String>>;

/// The other tool's key, etcd's flag, and the tool's default if it has one.
pub(crate) type Tunable = (&'static str, &'static str, Option<&'static str>);

pub(crate) fn tunables(fields: &mut Fields, table: &[Tunable], notes: &mut Notes) -> Settings {
    let read = |&(key, flag, default): &Tunable| {
        (flag.to_owned(), notes.read(fields.take(key)).or(default.map(str::to_owned).into()))
    };
    table.iter().map(read).filter(|(_, value)| !value.is_unset()).collect()
}

/// Takes in one variable of etcd's environment.
pub(crate) fn set_variable(
    settings: &mut Settings,
    variable: &str,
    value: NamedNode,
    notes: &mut Notes,
) {
    match variable.strip_prefix("ETCD_").filter(|flag| is_made_of(flag, "_")) {
        Some(flag) => {
            settings.insert(flag.to_ascii_lowercase().replace('_', "-"), notes.read(Some(value)));
        }
        None => {
            let name = if is_made_of(variable, "_") { variable } else { "this" };
            notes.left_out(format!(
                "{}: {name} is not one of etcd's ETCD_ variables",
                value.node.at
            ));
        }
    }
}

/// What an inventory must say to get `found`: less what it cannot set, and with etcd's defaults
/// where ours differ.
pub(crate) fn for_inventory(
    found: &Settings,
    version: Option<Version>,
    remarks: &mut Vec<Remark>,
) -> Settings {
    let mut kept = Settings::new();
    for (flag, value) in found {
        let message = match value.known().map(|value| (value, check(flag, value, version))) {
            Some((value, _)) if has_url_credentials(value) => {
                format!("the setting `{flag}` holds a URL with a password")
            }
            Some((value, Err(error))) => {
                let cause = error.message.replace(&format!("{value:?}"), "the value");
                format!("{cause}; {}", error.hint)
            }
            _ => {
                kept.insert(flag.clone(), value.clone());
                continue;
            }
        };
        remarks.push(Remark { kind: RemarkKind::LeftOut, message });
    }

    let mut etcds = vec![("auto-compaction-retention", "0")];
    if version.is_some_and(|version| version.minor_line() == Line::V3_4) {
        etcds.push(("pre-vote", "false"));
    }
    let ours = default_settings(DEFAULTS_EDITION, version.unwrap_or(Line::V3_7.patch(0)));
    for (flag, value) in etcds.into_iter().filter(|(flag, _)| ours.contains_key(*flag)) {
        kept.entry(flag.to_owned()).or_insert_with(|| Value::Known(value.to_owned()));
    }
    kept
}

/// Judges one setting by itself. Without a version, it is enough that some version takes it.
fn check(flag: &str, value: &str, version: Option<Version>) -> Result<(), SettingError> {
    // With these, no rule that relates two settings can fail. The whole inventory is checked later.
    let lenient = [
        ("heartbeat-interval", "1"),
        ("election-timeout", "50000"),
        ("experimental-enable-lease-checkpoint", "true"),
    ];
    let own = |(flag, value): (&str, &str)| (flag.to_owned(), value.to_owned());
    let settings = overlay_settings(&lenient.map(own).into(), &[own((flag, value))].into());
    let on = |version| render_settings(&settings, version).map(drop);
    let on_latest = |line: Line| on(line.patch(u32::MAX));
    match version {
        Some(version) => on(version),
        None => Line::SUPPORTED.into_iter().map(on_latest).reduce(Result::or).unwrap_or(Ok(())),
    }
}
