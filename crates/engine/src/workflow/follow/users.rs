//! Notices changes to users, roles and passwords, of which a watch says nothing.

use std::convert::Infallible;
use std::time::Duration;

use provision_etcd::database::Excerpt;
use provision_store::AuthMark;
use tokio::time::sleep;

use super::Follower;
use crate::Session;
use crate::observe::store::look_up;
use crate::session::snapshots::sources;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

impl<O> Follower<'_, O> {
    pub(super) async fn keep_noticing_users(&self, session: &Session) -> Infallible {
        let (mut last, mut pause) = (None, self.interval);
        loop {
            if let Some(mark) = read_mark(session).await.filter(|mark| last != Some(*mark)) {
                last = Some(mark);
                self.unsaved_auth.set(last);
                self.begun.notify_one();
                // Each change costs a snapshot, so users that keep changing are looked at less often.
                pause = pause.max(self.interval).saturating_mul(2).min(LONGEST_PAUSE);
            } else {
                pause = pause.saturating_sub(self.interval);
            }
            sleep(pause.max(self.interval)).await;
        }
    }
}

/// From a member's database file. AuthStatus would write to the raft log, and 3.4 panics on it.
async fn read_mark(session: &Session) -> Option<AuthMark> {
    let node = *sources(session).first()?;
    let (_, host) = session.seen.seen().find(|(id, _)| **id == node.id)?;
    let database = host.data.present()?.storage.snap().join("db");
    let found = look_up(node, database.as_str(), Excerpt::auth).await;
    let found = found.inspect_err(|failure| tracing::info!("the users were not read: {failure}"));
    found.ok()?.map(|(enabled, revision)| AuthMark { enabled, revision })
}
