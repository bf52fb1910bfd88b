//! Checks a playbook's tasks and compiles their templates, once for all members.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::syntax::{self, Text};
use super::template::{Template, Templates};
use crate::input::{
    Document, Field, Files, LocalPath, Optional, SecretSyntax, TextOrSecret, span_of,
};
use crate::name::is_made_of;
use crate::{BinarySource, Error, Name, SecretRef};

/// Where a playbook's templates and binaries are.
#[derive(Clone, Copy)]
pub(crate) enum Home<'a> {
    /// Embedded templates, by name.
    Builtin(&'a [(&'a str, &'a str)]),
    Folder(&'a Files),
}

pub(crate) struct Compiled {
    pub name: String,
    pub builtin: bool,
    pub document: Arc<Document>,
    pub templates: Templates,
    pub tasks: Vec<Declared>,
    /// Covers the playbook and every file that it names.
    pub sha256: String,
}

/// A task before it is rendered for a member.
pub(crate) struct Declared {
    pub id: Field<Name>,
    pub members: Option<Vec<Field<Name>>>,
    pub needs: Vec<Field<Name>>,
    pub when: Option<Template>,
    pub restarts: bool,
    pub pattern: Pattern,
}

/// A [`Resource`](crate::Resource) with templates in place of its values.
pub(crate) enum Pattern {
    User { name: Template, home: Option<Template> },
    Directory(PathPattern),
    File(PathPattern, Template),
    Secret(PathPattern, SecretRef),
    Binary(PathPattern, BinarySource),
    Link { path: Template, target: Template },
    Unit { name: Template, content: Template, enabled: bool, started: bool },
    Sysctl { key: Template, value: Template },
    Command { run: Template, undo: Option<Template>, env: BTreeMap<String, SecretRef> },
    Certificates { path: Template, group: Template },
}

/// A path with its owner, group and mode.
pub(crate) struct PathPattern {
    pub path: Template,
    pub attrs: Box<[Option<Template>; 3]>,
}

impl Compiled {
    pub fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        let secrets = self.tasks.iter().flat_map(|task| match &task.pattern {
            Pattern::Secret(_, secret) => vec![secret],
            Pattern::Command { env, .. } => env.values().collect(),
            _ => Vec::new(),
        });
        secrets.filter_map(SecretRef::file)
    }
}

pub(crate) fn compile(name: &str, document: Document, home: Home) -> Result<Compiled, Error> {
    let written: syntax::Playbook = document.parse()?;
    let mut compiler = Compiler {
        digest: Sha256::new_with_prefix(Sha256::digest(&document.text)),
        document: Arc::new(document),
        home,
        templates: Templates::new(matches!(home, Home::Builtin(_))),
    };
    let tasks = written.tasks.into_iter().map(|task| compiler.task(task));
    Ok(Compiled {
        tasks: tasks.collect::<Result<_, _>>()?,
        name: name.to_owned(),
        builtin: matches!(home, Home::Builtin(_)),
        document: compiler.document,
        templates: compiler.templates,
        sha256: hex::encode(compiler.digest.finalize()),
    })
}

struct Compiler<'a> {
    document: Arc<Document>,
    home: Home<'a>,
    templates: Templates,
    digest: Sha256,
}

impl Compiler<'_> {
    fn task(&mut self, task: syntax::Task) -> Result<Declared, Error> {
        let id = self.document.get(&task.id)?;
        if task.members.as_ref().is_some_and(Vec::is_empty) {
            let hint = "list some, remove `members` to mean all, or write `when: false`";
            return Err(self.document.error(&task.id.at, format!("`{id}` lists no members"), hint));
        }
        let mut patterns = self.patterns(&task)?;
        let count = patterns.len();
        let Some(pattern) = patterns.pop().filter(|_| count == 1) else {
            let hint = "give each task one of user, directory, file, binary, link, unit, sysctl \
                        and command";
            let cause = format!("the task `{id}` has {count} resources");
            return Err(self.document.error(&task.id.at, cause, hint));
        };
        let when = (task.when.0.as_ref())
            .map(|when| self.templates.add_condition(&self.document, when.at.clone(), &when.text));
        Ok(Declared {
            when: when.transpose()?,
            restarts: self.document.optional(&task.restarts)?.unwrap_or(false),
            id: task.id,
            members: task.members,
            needs: task.needs,
            pattern,
        })
    }

    fn patterns(&mut self, task: &syntax::Task) -> Result<Vec<Pattern>, Error> {
        let mut found = Vec::new();
        if let Some(syntax::User { name, home }) = &task.user {
            found.push(Pattern::User { name: self.text(name)?, home: self.optional(home)? });
        }
        if let Some(syntax::Directory { path, owner, group, mode }) = &task.directory {
            found.push(Pattern::Directory(self.entry(path, [owner, group, mode])?));
        }
        if let Some(syntax::File { path, content, template, owner, group, mode }) = &task.file {
            let entry = self.entry(path, [owner, group, mode])?;
            let text = |text: &str, at| Optional(Some(Field::new(text.to_owned(), span_of(at))));
            let content = match content.as_ref().map(|content| (&content.value, content)) {
                None => Ok(Optional(None)),
                Some((TextOrSecret::Text(given), content)) => Ok(text(given, &content.referenced)),
                Some((TextOrSecret::AsTyped, content)) => {
                    let typed =
                        self.document.text.get(span_of(&content.defined)).unwrap_or_default();
                    Ok(text(typed, &content.referenced))
                }
                Some((TextOrSecret::Secret(secret), _)) => Err(self.secret(secret)),
            };
            found.push(match content {
                Err(Some(secret)) if template.0.is_none() => Pattern::Secret(entry, secret),
                Err(_) => return Err(self.needs_one_content(path)),
                Ok(content) => Pattern::File(entry, self.content(path, &content, template)?),
            });
        }
        if let Some(binary @ syntax::Binary { path, owner, group, mode, .. }) = &task.binary {
            let entry = self.entry(path, [owner, group, mode])?;
            found.push(Pattern::Binary(entry, self.source(binary)?));
        }
        if let Some(syntax::Link { path, target }) = &task.link {
            found.push(Pattern::Link { path: self.text(path)?, target: self.text(target)? });
        }
        if let Some(unit) = &task.unit {
            found.push(Pattern::Unit {
                name: self.text(&unit.name)?,
                content: self.content(&unit.name, &unit.content, &unit.template)?,
                enabled: self.document.optional(&unit.enabled)?.unwrap_or(true),
                started: self.document.optional(&unit.started)?.unwrap_or(true),
            });
        }
        if let Some(syntax::Sysctl { key, value }) = &task.sysctl {
            found.push(Pattern::Sysctl { key: self.text(key)?, value: self.text(value)? });
        }
        if let Some(syntax::Command { run, undo, env }) = &task.command {
            let is_a_name = |name: &str| {
                is_made_of(name, "_") && !name.starts_with(|c: char| c.is_ascii_digit())
            };
            if let Some(name) = env.keys().find(|name| !is_a_name(name)) {
                let cause = format!("{name:?} cannot be the name of a variable");
                return Err(self.document.error(
                    &task.id.at,
                    cause,
                    "use letters, digits and `_`, and no digit first",
                ));
            }
            let env = env
                .iter()
                .filter_map(|(name, secret)| Some((name.clone(), self.secret(secret)?)))
                .collect();
            found.push(Pattern::Command { run: self.text(run)?, undo: self.optional(undo)?, env });
        }
        if let Some(syntax::Certificates { path, group }) = &task.certificates {
            if matches!(self.home, Home::Folder(..)) {
                let cause = "only built-in playbooks can have `certificates`";
                let hint = "get a client certificate with `certs issue NAME`";
                return Err(self.document.error(&task.id.at, cause, hint));
            }
            found.push(Pattern::Certificates { path: self.text(path)?, group: self.text(group)? });
        }
        Ok(found)
    }

    fn text(&mut self, field: &Text) -> Result<Template, Error> {
        self.templates.add(&self.document, field.at.clone(), &field.text)
    }

    fn optional(&mut self, field: &Optional<String>) -> Result<Option<Template>, Error> {
        field.0.as_ref().map(|field| self.text(field)).transpose()
    }

    fn entry(&mut self, path: &Text, attrs: [&Optional<String>; 3]) -> Result<PathPattern, Error> {
        let [owner, group, mode] = attrs.map(|field| self.optional(field));
        Ok(PathPattern { path: self.text(path)?, attrs: Box::new([owner?, group?, mode?]) })
    }

    fn content(
        &mut self,
        subject: &Text,
        content: &Optional<String>,
        template: &Optional<LocalPath>,
    ) -> Result<Template, Error> {
        let file = match (&content.0, &template.0) {
            (Some(content), None) => return self.text(content),
            (None, Some(file)) => Arc::new(self.template_file(file)?),
            _ => {
                return Err(self.needs_one_content(subject));
            }
        };
        self.digest.update(Sha256::digest(&file.text));
        self.templates.add(&file, 0..file.text.len(), &file.text)
    }

    fn needs_one_content(&self, subject: &Text) -> Error {
        let hint = "give the text in `content`, or the name of a file in `template`";
        self.document.error(&subject.at, "this needs either `content` or `template`", hint)
    }

    fn secret(&self, written: &SecretSyntax) -> Option<SecretRef> {
        match self.home {
            Home::Folder(_) => written.resolve(&self.document),
            Home::Builtin(_) => None,
        }
    }

    fn template_file(&self, file: &Field<LocalPath>) -> Result<Document, Error> {
        match self.home {
            Home::Folder(files) => Ok(files.text(&self.document, file)?.1),
            Home::Builtin(embedded) => match embedded.iter().find(|(name, _)| *name == file.text) {
                Some((name, text)) => Document::decode(name, text.as_bytes()),
                None => {
                    let hint = "add it to the list of built-in templates";
                    Err(self.document.error(&file.at, "this template is not embedded", hint))
                }
            },
        }
    }

    fn source(&mut self, binary: &syntax::Binary) -> Result<BinarySource, Error> {
        match (self.home, &binary.source.0, &binary.release.0) {
            (Home::Builtin(_), None, Some(tool)) => {
                self.document.get(tool).map(BinarySource::Release)
            }
            (Home::Folder(files), Some(file), None) => {
                let source = files.binary(&self.document, file)?;
                if let BinarySource::Local { sha256, .. } = &source {
                    self.digest.update(sha256);
                }
                Ok(source)
            }
            _ => Err(self.document.error(
                &binary.path.at,
                "a binary needs a `source`; `release` is for built-in playbooks",
                "set `source` to a file, starting from the playbook's folder",
            )),
        }
    }
}
