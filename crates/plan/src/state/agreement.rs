//! Whether the members that serve hold the same keys.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{HostId, count};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Agreement {
    /// Of the voters that serve. It is empty where there was nothing to compare.
    pub contents: BTreeMap<HostId, Content>,
    pub voters: usize,
    /// Why they could not be compared.
    pub failure: Option<String>,
    /// It took checks that are made only with `--thorough`.
    pub needs_thorough: bool,
}

/// Two members agree if these are equal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Keys {
        /// How many groups of members are at a later revision.
        behind: usize,
        revision: i64,
        count: Option<u64>,
        hash: Option<u32>,
    },
    /// With what is wrong with its database.
    Damaged(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dissent<'a> {
    None,
    /// These differ from what a majority of the voters hold.
    Minority {
        members: Vec<&'a HostId>,
        majority: &'a Content,
    },
    /// No sound content has a majority, so nothing says which is right.
    NoMajority,
}

impl Agreement {
    pub fn dissent(&self) -> Dissent<'_> {
        let holders =
            |content: &Content| self.contents.values().filter(|other| *other == content).count();
        let sound =
            self.contents.values().filter(|content| !matches!(content, Content::Damaged(_)));
        match sound.max_by_key(|content| holders(content)) {
            _ if self.contents.is_empty() => Dissent::None,
            Some(all) if holders(all) == self.contents.len() => Dissent::None,
            Some(majority) if holders(majority) * 2 > self.voters => {
                let others = self.contents.iter().filter(|(_, content)| *content != majority);
                Dissent::Minority { members: others.map(|(id, _)| id).collect(), majority }
            }
            Some(_) | None => Dissent::NoMajority,
        }
    }

    pub fn is_outvoted(&self, id: &HostId) -> bool {
        matches!(self.dissent(), Dissent::Minority { members, .. } if members.contains(&id))
    }

    /// Nothing shows that this member's keys are wrong, or that they may be.
    pub fn vouches_for(&self, id: &HostId) -> bool {
        self.dissent() != Dissent::NoMajority && !self.is_outvoted(id)
    }

    /// What is wrong, in a sentence without figures.
    pub fn fault(&self) -> Option<String> {
        let is_damaged = |id: &HostId| matches!(self.contents.get(id), Some(Content::Damaged(_)));
        match self.dissent() {
            Dissent::None => None,
            Dissent::Minority { members, .. } => members.first().map(|id| match is_damaged(id) {
                true => format!("the database of {id} is damaged"),
                false => format!("the keys on {id} differ from the majority's"),
            }),
            Dissent::NoMajority if self.contents.keys().any(is_damaged) => {
                Some("no majority of the members has a sound database".into())
            }
            Dissent::NoMajority => {
                Some("the members hold different keys, and no majority agrees".into())
            }
        }
    }

    /// A line for each member.
    pub fn figures(&self) -> Vec<String> {
        self.contents.iter().map(|(id, content)| format!("{id}: {content}")).collect()
    }

    /// The most that every member was compared by.
    pub fn compared_by(&self) -> Option<&'static str> {
        let depth = |content: &Content| match content {
            Content::Keys { hash: Some(_), .. } => (2, "hash"),
            Content::Keys { count: Some(_), .. } => (1, "count"),
            Content::Keys { .. } | Content::Damaged(_) => (0, "revision"),
        };
        let least = self.contents.values().map(depth).min().filter(|_| self.contents.len() > 1);
        least.map(|(_, name)| name)
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(fault) => write!(f, "its database {fault}"),
            Self::Keys { revision, count: keys, hash, .. } => {
                write!(f, "revision {revision}")?;

                keys.iter().try_for_each(|keys| write!(f, ", {}", count(*keys, "key")))?;
                hash.iter().try_for_each(|hash| write!(f, ", hash {hash:08x}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is one member's content, and `!` a damaged database.
    fn outvoted(contents: &str, voters: usize) -> Option<String> {
        let content = |letter| match letter {
            '!' => Content::Damaged(String::new()),
            _ => Content::Keys { behind: 0, revision: 1, count: None, hash: Some(letter.into()) },
        };
        let contents = contents.char_indices().map(|(n, c)| (HostId(n.to_string()), content(c)));
        match (Agreement { contents: contents.collect(), voters, ..Agreement::default() }).dissent()
        {
            Dissent::None => Some(String::new()),
            Dissent::Minority { members, .. } => Some(members.iter().map(|id| &*id.0).collect()),
            Dissent::NoMajority => None,
        }
    }

    #[test]
    fn only_a_sound_majority_of_all_voters_outvotes_a_member() {
        let cases = [
            ("aaa", 3, Some("")),
            ("aa", 3, Some("")),
            ("aba", 3, Some("1")),
            ("!aa", 3, Some("0")),
            ("abaca", 5, Some("13")),
            ("ab", 3, None),
            ("abc", 3, None),
            ("aab", 5, None),
            ("aabb", 4, None),
            ("!!a", 3, None),
            ("!", 1, None),
        ];
        for (contents, voters, expected) in cases {
            assert_eq!(outvoted(contents, voters).as_deref(), expected, "{contents} of {voters}");
        }
    }
}
