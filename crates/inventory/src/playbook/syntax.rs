//! The keys of a playbook.

use serde_saphyr::Spanned;
use std::collections::BTreeMap;

use provision_spec::Tool;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Name;
use crate::input::{Field, LocalPath, Optional, SecretSyntax, TextOrSecret, or_empty};

/// A string that is rendered for each member.
pub(crate) type Text = Field<String>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Playbook {
    #[serde(deserialize_with = "or_empty")]
    pub tasks: Vec<Task>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub id: Field<Name>,
    #[serde(default, deserialize_with = "listed")]
    pub members: Option<Vec<Field<Name>>>,
    #[serde(default, deserialize_with = "or_empty")]
    pub needs: Vec<Field<Name>>,
    #[serde(default)]
    pub when: Optional<String>,
    #[serde(default)]
    pub restarts: Optional<bool>,

    pub user: Option<User>,
    pub directory: Option<Directory>,
    pub file: Option<File>,
    pub binary: Option<Binary>,
    pub link: Option<Link>,
    pub unit: Option<Unit>,
    pub sysctl: Option<Sysctl>,
    pub command: Option<Command>,
    pub certificates: Option<Certificates>,
}

/// A `members` key with nothing under it must not come to mean all members.
fn listed<'de, D>(source: D) -> Result<Option<Vec<Field<Name>>>, D::Error>
where
    D: serde::Deserializer<'de>,
{
    or_empty(source).map(Some)
}

/// A key without a value is an error, as with [`Optional`].
fn given<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(source).map(Some)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct User {
    pub name: Text,
    #[serde(default)]
    pub home: Optional<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Directory {
    pub path: Text,
    #[serde(default)]
    pub owner: Optional<String>,
    #[serde(default)]
    pub group: Optional<String>,
    #[serde(default)]
    pub mode: Optional<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    pub path: Text,
    #[serde(default, deserialize_with = "given")]
    #[schemars(with = "Option<String>")]
    pub content: Option<Spanned<TextOrSecret>>,
    #[serde(default)]
    pub template: Optional<LocalPath>,
    #[serde(default)]
    pub owner: Optional<String>,
    #[serde(default)]
    pub group: Optional<String>,
    #[serde(default)]
    pub mode: Optional<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Binary {
    pub path: Text,
    #[serde(default)]
    pub source: Optional<LocalPath>,
    #[serde(default)]
    pub release: Optional<Tool>,
    #[serde(default)]
    pub owner: Optional<String>,
    #[serde(default)]
    pub group: Optional<String>,
    #[serde(default)]
    pub mode: Optional<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Link {
    pub path: Text,
    pub target: Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Unit {
    pub name: Text,
    #[serde(default)]
    pub content: Optional<String>,
    #[serde(default)]
    pub template: Optional<LocalPath>,
    #[serde(default)]
    pub enabled: Optional<bool>,
    #[serde(default)]
    pub started: Optional<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sysctl {
    pub key: Text,
    pub value: Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Command {
    pub run: Text,
    #[serde(default)]
    pub undo: Optional<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub env: BTreeMap<String, SecretSyntax>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Certificates {
    pub path: Text,
    pub group: Text,
}
