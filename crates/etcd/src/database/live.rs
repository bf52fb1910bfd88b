//! Tells, in bounded memory, which of a history's writes still stand at its end.

use std::cmp::Reverse;

use prost::Message;

use super::walk::Write;
use super::{DatabaseError, Result};
use crate::{Fingerprint, fingerprint};

/// At most 40 MB. A history with more keys is read several times, for a share of them each.
pub(super) const KEYS_IN_MEMORY: usize = 2_500_000;

pub(super) type Visit<'a> = &'a mut dyn FnMut(Write) -> Result<()>;

#[derive(Clone, Message)]
struct Key {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
}

/// A key, and twice the place of a write to it, plus one for a deletion.
type Mention = (Fingerprint, Reverse<u32>);

/// Leaves the last write of each key that exists.
fn settle(mentions: &mut Vec<Mention>) {
    mentions.sort_unstable();
    mentions.dedup_by_key(|(key, _)| *key);
    mentions.retain(|(_, Reverse(place))| place % 2 == 0);
}

/// `history` gives the same writes at each call, the oldest first. The result has a flag for each.
pub(super) fn find_live(
    in_memory: usize,
    mut history: impl FnMut(Visit) -> Result<()>,
) -> Result<Vec<bool>> {
    // Unlike a table that grows, this takes memory only as it fills, and gives all of it back.
    let mut mentions = Vec::with_capacity(in_memory);
    let (mut live, mut share, mut shares) = (Vec::new(), 0, 1);
    while share < shares {
        let (mut place, mut overflowed) = (0_u32, false);
        mentions.clear();
        history(&mut |write| {
            let Key { key } = Key::decode(write.entry).map_err(|_| DatabaseError::BadPages)?;
            let print @ [high, low, ..] = fingerprint(&key);
            // A restore that moves the revision forward leaves an entry without a key.
            if !key.is_empty()
                && !overflowed
                && u32::from(u16::from_be_bytes([high, low])) % shares == share
            {
                mentions.push((print, Reverse(place + u32::from(write.deletes()))));
                if mentions.len() >= in_memory {
                    settle(&mut mentions);
                    overflowed = mentions.len() > in_memory * 3 / 4;
                }
            }
            place = place.checked_add(2).ok_or(DatabaseError::BadPages)?;
            Ok(())
        })?;
        if overflowed {
            (share, shares) = (0, shares * 4);
            continue;
        }
        settle(&mut mentions);
        live.resize(place as usize / 2, false);
        for (_, Reverse(place)) in &mentions {
            *live.get_mut(*place as usize / 2).ok_or(DatabaseError::BadPages)? = true;
        }
        share += 1;
    }
    Ok(live)
}
