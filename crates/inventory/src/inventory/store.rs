//! The keys of the `backup` section that are about the store.

use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;

use super::Reader;
use super::backup::BackupSyntax;
use crate::input::{LocalPath, Optional, Scalar, Span};
use crate::name::is_made_of;
use crate::{Error, Location, Provider, Recipient, Retention, Store};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retain {
    /// For how many hours the store keeps an hourly snapshot and every change. Default: `24`.
    #[serde(default)]
    hourly: Optional<Periods>,
    /// For how many days it keeps a daily snapshot. Default: `7`.
    #[serde(default)]
    daily: Optional<Periods>,
    /// For how many weeks it keeps a weekly snapshot. Default: `4`.
    #[serde(default)]
    weekly: Optional<Periods>,
}

struct Periods(u32);

pub(super) enum Place {
    Folder(LocalPath),
    Remote(Location),
}

impl Reader<'_> {
    /// `at` is the place of the section.
    pub(super) fn store(&self, written: &BackupSyntax, at: &Span) -> Result<Option<Store>, Error> {
        let (document, identity) = (self.document, written.identity.resolve(self.document));
        let Some(place) = &written.store.0 else {
            let strays = [
                ("recipients", written.recipients.is_some()),
                ("encrypt", written.encrypt.0.is_some()),
                ("identity", identity.is_some()),
                ("retain", written.retain.is_some()),
            ];
            return strays.into_iter().find(|(_, is_given)| *is_given).map_or(
                Ok(None),
                |(key, _)| {
                    let cause = format!("`{key}` is for a store, and there is no `store`");
                    Err(document.error(
                        at,
                        cause,
                        "add one; the members' own snapshots are not encrypted, and have `keep`",
                    ))
                },
            );
        };
        let location = match document.get(place)? {
            Place::Folder(path) => Location::Folder(path.starting_at(document.folder(&place.at))),
            Place::Remote(location) => location,
        };
        let recipients = written.recipients.iter().flatten().map(|key| document.get(key));
        let recipients: Vec<_> = recipients.collect::<Result<_, _>>()?;
        let is_expected = matches!(location, Location::Bucket { .. })
            || identity.is_some()
            || !recipients.is_empty();
        let refuse = |cause, hint| Err(document.error(&place.at, cause, hint));
        match (document.optional(&written.encrypt)?.unwrap_or(is_expected), recipients.is_empty()) {
            (true, true) => {
                return refuse(
                    "this store has no `recipients`, and would get every secret in etcd in the clear",
                    "list a public key from `age-keygen`, or set `encrypt: false`",
                );
            }
            (false, false) => {
                return refuse(
                    "this store has both `recipients` and `encrypt: false`",
                    "remove one of them",
                );
            }
            _ => {}
        }
        let periods = |pick: fn(&Retain) -> &Optional<Periods>, default| {
            let given = written.retain.as_ref().map(|retain| document.optional(pick(retain)));
            Ok::<_, Error>(given.transpose()?.flatten().map_or(default, |periods| periods.0))
        };
        let retain = Retention {
            hourly: periods(|retain| &retain.hourly, 24)?,
            daily: periods(|retain| &retain.daily, 7)?,
            weekly: periods(|retain| &retain.weekly, 4)?,
        };
        Ok(Some(Store { location, recipients, identity, retain }))
    }
}

impl Scalar for Place {
    const WHAT: &str = "a store";
    const HINT: &str = "write s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or a folder; \
                        an endpoint and credentials go in the provider's environment variables";

    fn read(text: &str) -> Option<Self> {
        // A URL with a slip in it must not become a folder on this machine.
        let Some((scheme, rest)) =
            text.split_once(':').filter(|(scheme, _)| !scheme.starts_with(['/', '.', '~']))
        else {
            return LocalPath::read(text).filter(|_| !text.contains("//")).map(Self::Folder);
        };
        let provider = Provider::ALL
            .into_iter()
            .find(|provider| provider.scheme().eq_ignore_ascii_case(scheme))?;
        let rest = rest.strip_prefix("//")?.trim_end_matches('/');
        let is_plain = |part: &str| is_made_of(part, "._-=+") && !["", ".", ".."].contains(&part);
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let bucket = Location::Bucket { provider, name: name.into(), prefix: prefix.into() };
        rest.split('/').all(is_plain).then_some(Self::Remote(bucket))
    }
}

impl Scalar for Recipient {
    const WHAT: &str = "a public key";
    const HINT: &str = "give the whole of one that starts with age1, ssh-ed25519 or ssh-rsa";

    fn read(text: &str) -> Option<Self> {
        Some(Self(text.trim().into())).filter(|key| !key.0.contains('\n') && key.key().is_some())
    }
}

impl Scalar for Periods {
    const WHAT: &str = "a count";
    const HINT: &str = "write a whole number, 0 or more";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok().filter(|count: &u32| count.to_string() == text).map(Self)
    }

    fn schema() -> Schema {
        json_schema!({"type": "integer", "minimum": 0})
    }
}
