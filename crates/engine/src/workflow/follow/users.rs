//! Notices changes to users, roles and passwords, of which a watch says nothing.

use std::convert::Infallible;

use provision_etcd::database::Excerpt;
use provision_store::AuthMark;
use tokio::time::sleep;

use super::Follower;
use crate::Session;
use crate::observe::store::look_up;
use crate::session::snapshots::sources;

impl<O> Follower<'_, O> {
    pub(super) async fn keep_noticing_users(&self, session: &Session) -> Infallible {
        let mut last = None;
        loop {
            if let Some(mark) = read_mark(session).await.filter(|mark| last != Some(*mark)) {
                last = Some(mark);
                self.unsaved_auth.set(last);
                self.begun.notify_one();
            }
            sleep(self.interval).await;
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
