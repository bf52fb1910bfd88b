//! Finds out whether the way to a host is so slow that compressing an upload saves time.

use std::time::{Duration, Instant};

use crate::handshake::Link;

/// Every server takes a packet of this size.
static PACKET: [u8; 32_000] = [0; 32_000];
const PACKETS: usize = 16;
/// That makes 40 MB a second, from where on a host takes longer to unzip than the link saves.
const QUICK: Duration = Duration::from_millis(13);
/// A busy machine may be late now and then, and a slow link is never early. So the best of
/// several counts, for as long as this, and of two at the least.
const TRYING: Duration = Duration::from_millis(150);

/// The padding goes in requests that sshd does not know and drops, so that no process on the host
/// has a part in the time.
pub(crate) async fn is_slow(link: &Link) -> bool {
    let first = Instant::now();
    for attempt in 1.. {
        let began = Instant::now();
        for _ in 0..PACKETS {
            // A connection that has ended fails the upload itself.
            let _ =
                link.handle.send_global_request("padding@etcdctl-provision", &PACKET, false).await;
        }
        let _ = link.handle.send_ping().await;
        tracing::debug!(hop = link.hop, "half a megabyte took {:.1?}", began.elapsed());
        if began.elapsed() < QUICK {
            return false;
        }
        if attempt > 1 && first.elapsed() > TRYING {
            break;
        }
    }
    true
}
