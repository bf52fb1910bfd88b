//! Reads a segment of a member's write-ahead log on its host.

use provision_etcd::wal::Position;
use provision_inventory::HostPath;

use crate::Failure;
use crate::session::{Node, READ_DEADLINE, Script};

pub(crate) const LOGS: &str = include_str!("wal.sh");
const PIECE: u64 = 2 << 20;

/// In order, each with the index of its first entry.
pub(crate) async fn segments(node: &Node, wal: &HostPath) -> Result<Vec<(u64, String)>, Failure> {
    let facts = node.read(Script::unbound(&[LOGS]).call("see_segments", &[wal])).await?;
    let first = |path| Position::at_start_of(path).last.saturating_add(1);
    Ok(facts.all("segment").map(|[path]| (first(path), path.to_owned())).collect())
}

/// With its path. `None` if there is no log.
pub(crate) async fn read_last_segment(
    node: &Node,
    wal: &HostPath,
) -> Result<Option<(String, Position)>, Failure> {
    let Some((_, segment)) = segments(node, wal).await?.pop() else { return Ok(None) };
    let position = read_segment(node, &segment).await?;
    Ok(Some((segment, position)))
}

/// Of the zeros that follow the last record, only the first piece is fetched.
pub(crate) async fn read_segment(node: &Node, segment: &str) -> Result<Position, Failure> {
    let mut position = Position::at_start_of(segment);
    for piece in 0.. {
        let bytes = read_piece(node, segment, PIECE, piece).await?;
        if position.feed(&bytes) {
            continue;
        }
        let mut script = Script::unbound(&[LOGS]);
        script.call("see_rest", &[&segment, &PIECE, &(piece + 1)]);
        if bytes.is_empty()
            || position.has_hole
            || node.read(&script).await?.one::<0>("more").is_none()
        {
            break;
        }
    }
    Ok(position)
}

pub(crate) async fn read_piece(
    node: &Node,
    file: &str,
    size: u64,
    piece: u64,
) -> Result<Vec<u8>, Failure> {
    let mut script = Script::unbound(&[LOGS]);
    script.call("read_piece", &[&file, &size, &piece]);
    Ok(node.succeeded(node.ssh().run(script.text(), READ_DEADLINE).await)?.stdout)
}
