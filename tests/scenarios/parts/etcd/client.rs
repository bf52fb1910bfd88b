use std::sync::Arc;
use std::time::Duration;

use provision_etcd::{
    Alarm, AlarmKind, Client, Credentials, Dial, Downgrade, Error, ErrorKind, Stream,
};
use provision_lab::Release;
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::member::{Etcd, PATIENCE, new_ca, settled, until};

fn kind<T: std::fmt::Debug>(outcome: Result<T, Error>) -> ErrorKind {
    let error = outcome.unwrap_err();
    println!("{error:?}");
    error.kind
}

macro_rules! on_each_version {
    ($($scenario:ident),*) => {$(
        mod $scenario {
            #[tokio::test]
            async fn v3_4() {
                super::$scenario(&super::Release::v3_4().unwrap()).await;
            }

            #[tokio::test]
            async fn v3_5() {
                super::$scenario(&super::Release::v3_5().unwrap()).await;
            }
        }
    )*};
}

on_each_version!(plain, mutual_tls, membership);

async fn plain(release: &Release) {
    let mut etcd = Etcd::new(release, false);
    assert_eq!(kind(etcd.client("root").status().await), ErrorKind::Unreachable);
    let client = etcd.found().await;
    reads_and_survives_a_restart(&mut etcd, &client).await;
    assert_eq!(kind(client.served_certificate().await), ErrorKind::Other);

    if !release.version.starts_with("3.4.") {
        client.downgrade(Downgrade::Validate("3.4".into())).await.unwrap();
        let too_far = client.downgrade(Downgrade::Validate("3.1".into())).await.unwrap_err();
        assert!(too_far.message.contains("invalid downgrade target"), "{too_far}");
        assert_eq!(kind(client.downgrade(Downgrade::Cancel).await), ErrorKind::NoDowngrade);
        // 3.5 carries these two out and never answers, so each is sent until it is refused.
        let hasty = client.with_deadline(Duration::from_millis(200));
        for (request, done) in [
            (Downgrade::Enable("3.4".into()), ErrorKind::DowngradeInProgress),
            (Downgrade::Cancel, ErrorKind::NoDowngrade),
        ] {
            until(async || match hasty.downgrade(request.clone()).await {
                Err(error) if error.kind == done => Ok(()),
                outcome => outcome,
            })
            .await;
        }
    }

    assert_eq!(client.alarms().await.unwrap(), []);
    let put = format!("put key {}", "x".repeat(120_000));
    assert!((0..50).any(|_| !etcd.etcdctl(&put)), "the quota was never reached");
    let status = client.status().await.unwrap();
    assert!(status.errors.concat().contains("NOSPACE"), "{status:?}");
    let alarm = Alarm { member_id: status.member_id, kind: AlarmKind::NoSpace };
    assert_eq!(client.alarms().await.unwrap(), [alarm]);
    client.disarm(&alarm).await.unwrap();
    assert_eq!(client.alarms().await.unwrap(), []);
}

async fn reads_and_survives_a_restart(etcd: &mut Etcd, client: &Client) {
    let empty = client.hash_kv(0).await.unwrap();
    assert!(etcd.etcdctl("put key value"));
    assert_ne!(client.hash_kv(2).await.unwrap().hash, empty.hash);

    let status = client.status().await.unwrap();
    assert_eq!((&status.version, status.revision), (&etcd.release.version, 2));
    assert_eq!((status.leader, status.applied_index), (status.member_id, status.raft_index));
    assert!(status.db_size >= status.db_size_in_use && status.db_size_in_use > 0);
    assert!(status.cluster_id != 0 && status.raft_term > 0 && !status.is_learner);
    let [member] = client.members().await.unwrap().try_into().unwrap();
    assert_eq!((member.id, member.name.as_str()), (status.member_id, "a"));
    assert_eq!(member.peer_urls, [etcd.peer_url.as_str()]);
    assert!(member.client_urls[0].ends_with(&etcd.address.to_string()));

    assert!(client.get("/version").await.unwrap().contains(&etcd.release.version));
    assert!(client.get("/metrics").await.unwrap().contains("etcd_server_has_leader 1"));
    assert!(client.get("/nothing").await.unwrap_err().message.contains("404"));

    let (mut file, mut seen) = (Vec::new(), (0, 0));
    let info = client.snapshot(&mut file, |done, total| seen = (done, total)).await.unwrap();
    assert_eq!((info.size, info.size % 512), (file.len() as u64, 32));
    assert_eq!(seen, (info.size, info.size));
    assert_eq!(info.sha256, hex::encode(Sha256::digest(&file)));
    let full = client.snapshot(std::io::Cursor::new([0; 100].as_mut_slice()), |_, _| ()).await;
    assert!(full.unwrap_err().message.starts_with("cannot write the snapshot"));

    let idle = etcd.client("root");
    idle.status().await.unwrap();
    etcd.kill();
    assert_eq!(kind(client.status().await), ErrorKind::Unreachable);
    etcd.found().await;
    assert_eq!(client.status().await.unwrap().member_id, status.member_id);
    // Its connection died unused. Even a change, which is never sent twice, gets through.
    assert_eq!(kind(idle.remove_member(1).await), ErrorKind::MemberNotFound);
}

async fn mutual_tls(release: &Release) {
    let mut etcd = Etcd::new(release, true);
    let client = etcd.found().await;
    reads_and_survives_a_restart(&mut etcd, &client).await;

    let renewed = provision_pki::inspect(&etcd.install("server")).unwrap().remove(0);
    let served = client.served_certificate().await.unwrap();
    assert_eq!(hex::encode(Sha256::digest(served)), renewed.fingerprint);

    let (good, stranger) = (etcd.credentials(etcd.ca.as_ref().unwrap(), "root"), new_ca());
    for credentials in [
        etcd.credentials(&stranger, "root"),
        Credentials { trust_pem: stranger.cert_pem().to_owned(), ..good.clone() },
        Credentials { server_name: "other.example".to_owned(), ..good.clone() },
    ] {
        let refused = etcd.client_with(Some(&credentials));
        for _ in 0..5 {
            assert_eq!(kind(refused.status().await), ErrorKind::Tls);
            assert_eq!(kind(refused.get("/version").await), ErrorKind::Tls);
        }
    }
    assert_eq!(kind(etcd.client_with(None).status().await), ErrorKind::Unreachable);

    // A member on 3.4 may have to apply whatever this would write. A new cluster writes its version.
    let mut wrote = 0;
    for _ in 0..5 {
        let before = client.status().await.unwrap().raft_index;
        assert!(!client.auth_enabled().await.unwrap());
        wrote += client.status().await.unwrap().raft_index - before;
    }
    assert!(wrote <= 1, "{wrote} entries");
    assert!(etcd.etcdctl("user add root --no-password") && etcd.etcdctl("auth enable"));
    let guest = etcd.client("guest");
    assert!(client.auth_enabled().await.unwrap() && guest.auth_enabled().await.unwrap());
    guest.linearizable_read().await.unwrap();
    assert_eq!(kind(guest.hash_kv(0).await), ErrorKind::Denied);
    client.hash_kv(0).await.unwrap();
}

async fn membership(release: &Release) {
    let [mut a, mut b, unused] = [(); 3].map(|()| Etcd::new(release, false));
    let (first, second) = (a.found().await, b.client("root"));
    let founder = first.status().await.unwrap().member_id;
    let add = async |etcd: &Etcd| settled(&first).await.add_learner(&etcd.peer_url).await;
    let promote = async |id| settled(&first).await.promote(id).await;
    let remove = async |id| settled(&first).await.remove_member(id).await;

    let (stale, _) = add(&unused).await.unwrap();
    assert_eq!(kind(add(&unused).await), ErrorKind::PeerUrlExists);
    assert_eq!(kind(add(&b).await), ErrorKind::TooManyLearners);
    assert_eq!(kind(promote(stale).await), ErrorKind::LearnerNotReady);
    remove(stale).await.unwrap();
    assert_eq!(kind(remove(stale).await), ErrorKind::MemberNotFound);

    let (id, members) = add(&b).await.unwrap();
    let learner = members.iter().find(|member| member.id == id).unwrap();
    assert!(members.len() == 2 && learner.is_learner && learner.name.is_empty());
    b.start("b", &format!("a={},b={}", a.peer_url, b.peer_url), "existing");
    assert!(until(async || second.status().await).await.is_learner);
    assert_eq!(kind(second.members().await), ErrorKind::LearnerUnsupported);
    until(async || promote(id).await).await;
    // etcd asks whether a member has caught up before it asks whether it is a learner.
    settled(&second).await;
    assert_eq!(kind(promote(id).await), ErrorKind::NotALearner);

    // A follower ignores a hand-over until raft has marked the last change as applied, even a
    // refused one. The first read can arrive along with that change, so it takes a second.
    assert_eq!(kind(settled(&second).await.move_leader(founder).await), ErrorKind::NotLeader);
    settled(&second).await;
    first.move_leader(id).await.unwrap();
    assert_eq!(first.status().await.unwrap().leader, id);

    settled(&second).await.update_member(founder, &unused.peer_url).await.unwrap();
    let members = second.members().await.unwrap();
    assert!(members.iter().any(|m| m.id == founder && m.peer_urls == [unused.peer_url.as_str()]));

    a.kill();
    let hasty = second.with_deadline(Duration::from_millis(200));
    until(async || match hasty.linearizable_read().await {
        Err(error) if error.kind == ErrorKind::NoLeader => Ok(()),
        outcome => Err(outcome.expect_err("a read was served without a quorum")),
    })
    .await;
    assert_eq!(second.status().await.unwrap().leader, 0);
    assert_eq!(second.members().await.unwrap().len(), 2);
}

/// A member that started without a quorum accepts connections and answers nothing.
#[tokio::test]
async fn a_silent_member_times_out_and_its_stream_is_closed() {
    let ca = new_ca();
    let tls = Credentials {
        trust_pem: ca.cert_pem().to_owned(),
        cert_pem: ca.cert_pem().to_owned(),
        key_pem: ca.key_pem().expose().to_owned(),
        server_name: "localhost".to_owned(),
    };
    assert!(!format!("{tls:?}").contains("PRIVATE"));
    for credentials in [None, Some(&tls)] {
        let (sender, mut far_ends) = tokio::sync::mpsc::unbounded_channel();
        let dial: Dial = Arc::new(move || {
            let (near, far) = tokio::io::duplex(1 << 16);
            sender.send(far).unwrap();
            Box::pin(async { Ok(Box::new(near) as Box<dyn Stream>) })
        });
        let client =
            Client::new(dial, credentials).unwrap().with_deadline(Duration::from_millis(50));
        // Spawning shows that the futures are Send.
        let caller = client.clone();
        let calls = tokio::spawn(async move {
            assert_eq!(kind(caller.auth_enabled().await), ErrorKind::Timeout);
            assert_eq!(kind(caller.get("/version").await), ErrorKind::Timeout);
            assert_eq!(kind(caller.snapshot(Vec::new(), |_, _| ()).await), ErrorKind::Timeout);
        });
        calls.await.unwrap();
        for _ in 0..3 {
            let (mut far, mut sent) = (far_ends.try_recv().unwrap(), Vec::new());
            tokio::time::timeout(PATIENCE, far.read_to_end(&mut sent)).await.unwrap().unwrap();
        }
    }
}

#[tokio::test]
async fn the_deadline_covers_dialling() {
    let client = Client::new(Arc::new(|| Box::pin(std::future::pending())), None).unwrap();
    let hasty = client.with_deadline(Duration::from_millis(10));
    assert_eq!(kind(hasty.status().await), ErrorKind::Timeout);
}
