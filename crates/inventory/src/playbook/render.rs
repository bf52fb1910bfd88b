//! Renders one task's resource for one member.

use std::cell::Cell;

use minijinja::Value;

use super::compile::{PathPattern, Pattern};
use super::template::{Template, Templates};
use super::values::{Account, Mode, OneLine, Script, SysctlKey, UnitName};
use crate::input::Scalar;
use crate::{Attrs, Error, HostPath, Resource};

/// The most text that all of a member's tasks may add up to.
const MAX_TOTAL: usize = 16 << 20;

pub(crate) struct Renderer<'a> {
    pub templates: &'a Templates,
    pub context: &'a Value,
    /// Bytes rendered for this member so far.
    pub total: &'a Cell<usize>,
}

impl Renderer<'_> {
    pub fn holds(&self, condition: &Template) -> Result<bool, Error> {
        Ok(!self.templates.render(condition, self.context)?.is_empty())
    }

    pub fn resource(&self, pattern: &Pattern) -> Result<Resource, Error> {
        Ok(match pattern {
            Pattern::User { name, home } => {
                Resource::User { name: self.get::<Account>(name)?.0, home: self.optional(home)? }
            }
            Pattern::Directory(entry) => {
                let (path, attrs) = self.entry(entry, 0o755)?;
                Resource::Directory { path, attrs }
            }
            Pattern::File(entry, content) => {
                let (path, attrs) = self.entry(entry, 0o644)?;
                Resource::File { path, attrs, content: self.get(content)? }
            }
            Pattern::Secret(entry, source) => {
                let (path, attrs) = self.entry(entry, 0o600)?;
                if attrs.mode & 0o004 != 0 {
                    let hint = "give the file to the `owner` or `group` that needs it, with a mode such as 0640";
                    return Err(entry.path.document.error(
                        &entry.path.at,
                        "everybody on the host could read this secret",
                        hint,
                    ));
                }
                Resource::Secret { path, attrs, source: source.clone() }
            }
            Pattern::Binary(entry, source) => {
                let (path, attrs) = self.entry(entry, 0o755)?;
                Resource::Binary { path, attrs, source: source.clone() }
            }
            Pattern::Link { path, target } => {
                Resource::Link { path: self.get(path)?, target: self.get::<OneLine>(target)?.0 }
            }
            Pattern::Unit { name, content, enabled, started } => Resource::Unit {
                name: self.get::<UnitName>(name)?.0,
                content: self.get(content)?,
                enabled: *enabled,
                started: *started,
            },
            Pattern::Sysctl { key, value } => Resource::Sysctl {
                key: self.get::<SysctlKey>(key)?.0,
                value: self.get::<OneLine>(value)?.0,
            },
            Pattern::Command { run, undo, env } => Resource::Command {
                env: env.clone(),
                run: self.get::<Script>(run)?.0,
                undo: self.optional::<Script>(undo)?.map(|undo| undo.0),
            },
            Pattern::Certificates { path, group } => Resource::Certificates {
                path: self.get(path)?,
                group: self.get::<Account>(group)?.0,
            },
        })
    }

    fn entry(&self, entry: &PathPattern, default_mode: u32) -> Result<(HostPath, Attrs), Error> {
        let [owner, group, mode] = &*entry.attrs;
        let owner =
            self.optional::<Account>(owner)?.map_or_else(|| "root".to_owned(), |account| account.0);
        let group =
            self.optional::<Account>(group)?.map_or_else(|| owner.clone(), |account| account.0);
        let mode = self.optional::<Mode>(mode)?.map_or(default_mode, |mode| mode.0);
        Ok((self.get(&entry.path)?, Attrs { owner, group, mode }))
    }

    fn get<T: Scalar>(&self, template: &Template) -> Result<T, Error> {
        let text = self.templates.render(template, self.context)?;
        self.total.set(self.total.get() + text.len());
        if self.total.get() > MAX_TOTAL {
            let cause = "the playbooks yield more than 16 MiB for one member";
            return Err(template.document.error(
                &template.at,
                cause,
                "ship large files with `binary`",
            ));
        }
        template.document.convert(&text, &template.at)
    }

    fn optional<T: Scalar>(&self, template: &Option<Template>) -> Result<Option<T>, Error> {
        template.as_ref().map(|template| self.get(template)).transpose()
    }
}
