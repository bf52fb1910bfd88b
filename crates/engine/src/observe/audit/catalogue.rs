//! `playbooks/leftovers.yaml`: what other installers are known to leave.

use provision_doctor::audit::facts::Role;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Catalogue {
    pub programs: Vec<String>,
    layouts: Vec<Layout>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Layout {
    origin: String,
    units: Vec<String>,
    files: Vec<String>,
    folders: Vec<String>,
    data: Vec<String>,
    keep: Vec<Keep>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Keep {
    path: String,
    what: String,
    #[serde(default)]
    with: String,
}

pub(super) struct Pattern<'a> {
    pub origin: &'a str,
    pub pattern: String,
    /// Text that a file has to hold to be meant, if not empty.
    pub with: &'a str,
    pub role: Role,
}

impl Catalogue {
    pub fn embedded() -> Result<Self, String> {
        Self::parse(include_str!("../../../leftovers.yaml"))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let catalogue: Self = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        for Pattern { origin, pattern, .. } in catalogue.entries() {
            let plain = pattern.chars().all(|c| c.is_ascii_alphanumeric() || "/._*+@-".contains(c));
            // A pattern that could match anything in a shared folder would have it deleted.
            let specific = ["etcd", "kube"].iter().any(|word| pattern.contains(word));
            if origin.is_empty() || !plain || !pattern.starts_with('/') || pattern.contains("..") {
                return Err(format!(
                    "{pattern} needs an origin, and must be a plain absolute path"
                ));
            }
            if pattern.contains('*') && !specific {
                return Err(format!("{pattern} has a `*`, so it must also say `etcd` or `kube`"));
            }
        }
        Ok(catalogue)
    }

    pub fn entries(&self) -> Vec<Pattern<'_>> {
        let mut entries = Vec::new();
        for layout in &self.layouts {
            let origin = layout.origin.as_str();
            let units = layout.units.iter().map(|name| format!("/etc/systemd/system/{name}"));
            for (patterns, role) in [
                (&units.collect(), Role::Unit),
                (&layout.files, Role::File),
                (&layout.folders, Role::Folder),
                (&layout.data, Role::Data),
            ] {
                for pattern in patterns.iter().cloned() {
                    entries.push(Pattern { origin, pattern, with: "", role: role.clone() });
                }
            }
            for Keep { path, what, with } in &layout.keep {
                let role = Role::Keep(what.clone());
                entries.push(Pattern { origin, pattern: path.clone(), with, role });
            }
        }
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_catalogue_parses() {
        let catalogue = Catalogue::embedded().unwrap();
        let entries = catalogue.entries();
        assert!(
            entries
                .iter()
                .any(|entry| entry.pattern == "/etc/etcd.env" && entry.role == Role::File)
        );
    }

    #[test]
    fn a_careless_entry_is_refused() {
        for layout in [
            "{origin: x, files: [/usr/bin/*]}",
            "{origin: x, files: [etc/etcd.env]}",
            "{origin: x, files: [/etc/etcd/../passwd]}",
            "{origin: x, file: [/etc/etcd.env]}",
            "{files: [/etc/etcd.env]}",
        ] {
            let parsed = Catalogue::parse(&format!("programs: []\nlayouts: [{layout}]"));
            assert!(parsed.is_err(), "{layout}");
        }
    }
}
