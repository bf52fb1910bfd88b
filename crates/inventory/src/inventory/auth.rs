//! The `auth` section.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Reader;
use crate::input::SecretSyntax;
use crate::input::{Field, Optional, Scalar, or_empty};
use crate::name::is_made_of;
use crate::{Auth, Error, Keys, Permission, User};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AuthSyntax {
    /// The password of the user root, as `{env: VARIABLE}` or `{file: PATH}`. Without one, root
    /// logs in only by certificate.
    root_password: SecretSyntax,
    /// For each role, a list of grants. A grant has `access`, and either `prefix` or `key`.
    #[serde(deserialize_with = "or_empty")]
    roles: Named<Vec<Grant>>,
    /// For each user, its roles and password. A certificate with the user's name logs in as that
    /// user too.
    #[serde(deserialize_with = "or_empty")]
    users: Named<UserSyntax>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grant {
    /// The grant covers every key that starts with this.
    #[serde(default)]
    prefix: Optional<String>,
    /// The grant covers this one key.
    #[serde(default)]
    key: Optional<String>,
    /// What the role may do with those keys: `read`, `write` or `readwrite`.
    access: Field<Permission>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct UserSyntax {
    /// A list of roles from `auth.roles`, or `root`.
    #[serde(deserialize_with = "or_empty")]
    roles: Vec<Field<Account>>,
    /// The password, as `{env: VARIABLE}` or `{file: PATH}`. Without one, the user logs in only by
    /// certificate.
    password: SecretSyntax,
}

/// The name of a user or role.
struct Account(String);

/// A mapping from such names.
struct Named<T>(Vec<(Field<Account>, T)>);

impl Reader<'_> {
    pub(super) fn auth(&self, written: &AuthSyntax) -> Result<Auth, Error> {
        let document = self.document;
        let mut auth =
            Auth { root_password: written.root_password.resolve(document), ..Auth::default() };
        let declared = |name: &Field<Account>| match document.get(name)?.0 {
            root if root == "root" => {
                let hint = "choose another name; `auth.root_password` sets root's password";
                Err(document.error(&name.at, "`root` is etcd's own", hint))
            }
            name => Ok(name),
        };
        for (name, grants) in &written.roles.0 {
            auth.roles.insert(declared(name)?, self.grants(grants)?);
        }
        for (name, user) in &written.users.0 {
            let role = |field: &Field<Account>| match document.get(field)?.0 {
                role if role == "root" || auth.roles.contains_key(&role) => Ok(role),
                role => {
                    let near =
                        provision_spec::nearest(&role, auth.roles.keys().map(String::as_str));
                    let hint = near.map_or("declare it under `auth.roles`".into(), |similar| {
                        format!("did you mean `{similar}`?")
                    });
                    Err(document.error(&field.at, format!("there is no role `{role}`"), hint))
                }
            };
            let roles = user.roles.iter().map(role).collect::<Result<_, _>>()?;
            auth.users
                .insert(declared(name)?, User { roles, password: user.password.resolve(document) });
        }
        Ok(auth)
    }

    fn grants(&self, written: &[Grant]) -> Result<BTreeMap<Keys, Permission>, Error> {
        let mut grants = BTreeMap::new();
        for Grant { prefix, key, access } in written {
            let keys = match (&prefix.0, &key.0) {
                (Some(prefix), None) => Keys::under(prefix.text.as_bytes()),
                (None, Some(key)) if !key.text.is_empty() => Keys::one(key.text.as_bytes()),
                _ => {
                    let hint = "give it either `prefix` or `key`; `prefix: \"\"` means every key";
                    return Err(self.document.error(
                        &access.at,
                        "this grant does not say which keys",
                        hint,
                    ));
                }
            };
            let cause = format!("{keys}: granted twice in one role");
            if grants.insert(keys, self.document.get(access)?).is_some() {
                return Err(self.document.error(
                    &access.at,
                    cause,
                    "keep one, with `readwrite` for both",
                ));
            }
        }
        Ok(grants)
    }
}

impl Scalar for Account {
    const WHAT: &str = "a name for a user or role";
    const HINT: &str =
        "write up to 63 letters, digits and `._-@:`, starting with a letter or digit";

    fn read(text: &str) -> Option<Self> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        (starts_well && text.len() <= 63 && is_made_of(text, "._-@:"))
            .then(|| Self(text.to_owned()))
    }
}

impl Scalar for Permission {
    const WHAT: &str = "a kind of access";
    const HINT: &str = "write `read`, `write` or `readwrite`";

    fn read(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|permission| permission.name() == text)
    }

    fn schema() -> Schema {
        json_schema!({"enum": Self::ALL.map(Self::name)})
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Named<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}

impl<T: JsonSchema> JsonSchema for Named<T> {
    fn schema_name() -> Cow<'static, str> {
        BTreeMap::<String, T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, T>::json_schema(generator)
    }
}
