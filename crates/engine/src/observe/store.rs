//! Reads from a member's files what its API does not show, and a later release would start from.

use std::collections::BTreeMap;

use futures::future::join_all;
use provision_etcd::Member;
use provision_etcd::database::{DatabaseError, Excerpt};
use provision_plan::state::{Code, Data, EtcdMember, Host, HostId, Storage, Store, StoredMembers};
use provision_spec::Line;
use serde::Deserialize;

use super::wal::{read_piece, read_segment};
use crate::service::api;
use crate::session::{Node, READ_DEADLINE, Script};
use crate::{Failure, Session};

pub(crate) const STORE: &str = include_str!("store.sh");
/// A member that writes may use a page for something else between two of our reads.
const ATTEMPTS: usize = 5;
const MOST_PAGES: usize = 16;

#[derive(Deserialize)]
struct StoredMember {
    id: u64,
    #[serde(default, rename = "isLearner")]
    is_learner: bool,
    #[serde(default)]
    name: String,
    #[serde(default, rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(default, rename = "clientURLs")]
    client_urls: Vec<String>,
}

pub(crate) async fn read_stores(session: &Session) -> BTreeMap<HostId, Result<Store, String>> {
    let is_asked = session.cluster.etcd.version.minor_line() == Line::V3_6;
    let hosts = session.seen.seen().filter(|_| is_asked);
    let members = hosts.filter_map(|(id, host)| Some((session.nodes.get(id)?, data_of_3_5(host)?)));
    let stores = members.map(|(node, data)| async move {
        let store = tokio::try_join!(read_members(node, data), find_v2_keys(node, &data.storage));
        let store = store.map(|(members, v2_keys)| Store { members, v2_keys });
        (node.id.clone(), store.map_err(|failure| failure.message))
    });
    join_all(stores).await.into_iter().collect()
}

pub(crate) fn data_of_3_5(host: &Host) -> Option<&Data> {
    host.data
        .present()
        .filter(|_| host.version().is_some_and(|version| version.minor_line() == Line::V3_5))
}

pub(crate) async fn read_members(node: &Node, data: &Data) -> Result<StoredMembers, Failure> {
    let members = read_member_list(node, &data.storage).await?;
    Ok(StoredMembers(members.into_iter().map(|member| (member.id, member.learner)).collect()))
}

pub(crate) async fn read_member_list(
    node: &Node,
    storage: &Storage,
) -> Result<Vec<EtcdMember>, Failure> {
    let database = storage.snap().join("db");
    let entry = |json: &Vec<u8>| {
        let StoredMember { id, is_learner, name, peer_urls, client_urls } =
            serde_json::from_slice(json).map_err(|_| DatabaseError::BadPages)?;
        Ok(api::member(Member { id, name, peer_urls, client_urls, is_learner }))
    };
    let members = |excerpt: &Excerpt| excerpt.members()?.iter().map(entry).collect();
    if let Some(members) = look_up(node, database.as_str(), members).await? {
        return Ok(members);
    }
    let message = format!("the member list in {database} cannot be parsed");
    Err(Failure::failed(Code::HostUnusable, message, format!("check the disk of {}", node.id)))
}

/// Fetches the pages that `find` asks for. `None` if they do not fit together.
pub(crate) async fn look_up<T>(
    node: &Node,
    database: &str,
    find: impl Fn(&Excerpt) -> Result<T, DatabaseError>,
) -> Result<Option<T>, Failure> {
    let mut script = Script::unbound(&[STORE]);
    script.call("read_root_page", &[&database]);
    for _ in 0..ATTEMPTS {
        let root = node.succeeded(node.ssh().run(script.text(), READ_DEADLINE).await)?.stdout;
        let Ok(mut excerpt) = Excerpt::new(root) else { continue };
        for _ in 0..MOST_PAGES {
            match find(&excerpt) {
                Ok(found) => return Ok(Some(found)),
                Err(DatabaseError::NotFetched(id)) => {
                    excerpt.add(id, read_piece(node, database, excerpt.page_size(), id).await?);
                }
                Err(_) => break,
            }
        }
    }
    Ok(None)
}

/// A member starts from its newest raft snapshot, and replays the entries after it.
pub(crate) async fn find_v2_keys(
    node: &Node,
    storage: &Storage,
) -> Result<Option<String>, Failure> {
    let mut script = Script::unbound(&[STORE]);
    script.call("see_v2_store", &[&storage.snap()]).call("see_v2_requests", &[&storage.wal]);
    let facts = node.read(&script).await?;
    if let Some([snapshot]) = facts.one("v2") {
        return Ok(Some(snapshot.to_owned()));
    }
    let replayed_after = facts.one("raft-snapshot").and_then(|[name]| snapshot_index(name));
    // The search also finds values of v3 keys that only look like such a request.
    for [segment] in facts.all("v2-suspect") {
        if read_segment(node, segment).await?.last_v2_request > replayed_after {
            return Ok(Some(segment.to_owned()));
        }
    }
    Ok(None)
}

/// etcd names a raft snapshot `TERM-INDEX.snap`, in hexadecimal.
pub(crate) fn snapshot_index(name: &str) -> Option<u64> {
    let (_, index) = name.strip_suffix(".snap")?.rsplit_once('-')?;
    u64::from_str_radix(index, 16).ok()
}
