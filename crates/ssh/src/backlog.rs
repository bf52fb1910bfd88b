//! Keeps an upload to a nearby host from piling up in its sshd.
//!
//! OpenSSH copies its whole buffer each time that it grows by a packet, so filling the window
//! takes the host longer than the rest of a binary. A distant host needs all of the window.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::timeout};

use crate::{handshake::Link, session::PIECE};

/// What sshd accepts before the host has read anything.
pub(crate) const SSHD_WINDOW: u64 = 2 << 20;
/// In this time, a gigabit link carries less than `MOST_UNREAD`.
const NEAR: Duration = Duration::from_millis(2);
const MOST_UNREAD: u64 = 384 << 10;
/// After this a piece is sent regardless, so that a wrong count can slow an upload but not stop it.
const PATIENCE: Duration = Duration::from_millis(50);
/// After so many such pieces in a row, the connection is left to the window.
const MOST_SILENCES: u32 = 8;
/// A busy host may answer the first ones late.
const PINGS: usize = 6;

/// What OpenSSH last said: the number of a channel, and how many more bytes it takes.
pub(crate) type Room = watch::Receiver<Option<(u32, u32)>>;

pub(crate) struct Backlog {
    channel: u32,
    room: Room,
    near: Arc<AtomicBool>,
    /// Unknown until sshd has told of its window.
    unread: Option<u64>,
    silences: u32,
}

impl Backlog {
    /// Finds out in the background how far away the host is.
    pub fn new(link: &Arc<Link>, channel: u32) -> Self {
        let backlog = Self {
            channel,
            room: link.room.clone(),
            near: Arc::default(),
            unread: None,
            silences: 0,
        };
        let (link, near) = (link.clone(), backlog.near.clone());
        tokio::spawn(async move {
            for _ in 0..PINGS {
                let began = Instant::now();
                if link.handle.send_ping().await.is_ok() && began.elapsed() < NEAR {
                    tracing::debug!(hop = link.hop, "the host is near");
                    return near.store(true, Relaxed);
                }
            }
        });
        backlog
    }

    /// Waits, briefly, until `size` more bytes are welcome. A short script always is.
    pub async fn admit(&mut self, size: usize) {
        let listen = async {
            while (size >= PIECE && self.is_full()) || self.room.has_changed().unwrap_or(false) {
                self.room.changed().await.ok()?;
                let room = self.room.borrow_and_update().filter(|(id, _)| *id == self.channel);
                self.unread =
                    room.map(|(_, room)| SSHD_WINDOW.saturating_sub(room.into())).or(self.unread);
            }
            Some(())
        };
        self.silences = match timeout(PATIENCE, listen).await {
            Ok(_) => 0,
            Err(_) => self.silences + 1,
        };
        if self.silences >= MOST_SILENCES {
            self.near.store(false, Relaxed);
        }
        self.unread = self.unread.map(|bytes| bytes + size as u64);
    }

    fn is_full(&self) -> bool {
        self.near.load(Relaxed) && self.unread.is_some_and(|bytes| bytes > MOST_UNREAD)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// How many pieces go out at once, of the 32 that fill the window.
    fn burst(backlog: &mut Backlog) -> usize {
        (0..32).take_while(|_| backlog.admit(PIECE).now_or_never().is_some()).count()
    }

    #[tokio::test]
    async fn only_a_near_openssh_is_waited_for_and_never_for_long() {
        for (near, told, expected) in [(true, true, 7), (false, true, 32), (true, false, 32)] {
            let (sshd, room) = watch::channel(None);
            let near = Arc::new(near.into());
            let mut backlog = Backlog { channel: 1, room, near, unread: None, silences: 0 };
            let all_read = |channel| sshd.send_replace(told.then_some((channel, 2 << 20)));
            all_read(1);
            assert_eq!(burst(&mut backlog), expected);
            all_read(2);
            assert_eq!(burst(&mut backlog), if expected == 32 { 32 } else { 0 });
            backlog.admit(PIECE).await;
            all_read(1);
            assert_eq!(burst(&mut backlog), expected);
            assert!(backlog.admit(PIECE / 4).now_or_never().is_some());
            for _ in 0..MOST_SILENCES {
                backlog.admit(PIECE).await;
            }
            assert_eq!(burst(&mut backlog), 32);
        }
    }
}
