//! What a run has found out.

use provision_engine::Measurement;
use provision_plan::state::count;

use super::bytes;
use crate::terminal::{Text, Tone};

pub fn text(measurements: &[Measurement]) -> Text {
    let mut text = Text::new();
    let seconds =
        |milliseconds: &u128| format!("{}.{:02} s", milliseconds / 1000, milliseconds % 1000 / 10);
    let (mut sizes, mut asides, mut newest) = (Vec::new(), Vec::new(), None);
    let mut measurements = measurements.to_vec();
    measurements.sort();
    for measurement in &measurements {
        match measurement {
            Measurement::Defragmented { member, before, after } => {
                sizes.push(row([member, &bytes(*before), &bytes(*after)]))
            }
            Measurement::SetAside { member, path, raft_index } => {
                asides.push(row([member, path]));
                if raft_index.is_some() && path.contains("/member.") {
                    newest = newest.max(Some((raft_index, format!("{member}:{path}"))));
                }
            }
            Measurement::RestoredKeys { written, skipped } => {
                text.paragraph(
                    0,
                    Tone::Good,
                    "Restored: ",
                    &format!("{} changed.", count(written, "key")),
                );
                if skipped.count > 0 {
                    text.paragraph(
                        0,
                        Tone::Warning,
                        "Left alone, ",
                        &format!("as somebody wrote them meanwhile: {skipped}"),
                    );
                }
            }
            Measurement::Rehearsal { member, revision, keys, took_ms } => {
                let proof = format!(
                    "on {member}, etcd started on it with {} at revision {revision}, after {}.",
                    count(keys, "key"),
                    seconds(took_ms)
                );
                text.paragraph(0, Tone::Good, "The snapshot restores: ", &proof);
            }
            Measurement::Drill {
                member,
                new_leader_ms,
                longest_stall_ms,
                member_back_ms,
                writes,
                lost_writes,
            } => {
                let rows = vec![
                    row(["a new leader after", &seconds(new_leader_ms)]),
                    row(["longest write stall", &seconds(longest_stall_ms)]),
                    row([&format!("{member} back after"), &seconds(member_back_ms)]),
                    row(["acknowledged writes lost", &format!("{lost_writes} of {writes}")]),
                ];
                text.table(&["MEASURE", "RESULT"], rows);
            }
        }
    }
    if !sizes.is_empty() {
        text.table(&["MEMBER", "BEFORE", "AFTER"], sizes);
    }
    if !asides.is_empty() {
        // Of members that did not answer, any may have been far behind.
        let place = newest.map_or("MEMBER:FOLDER".into(), |(_, place)| place);
        text.table(&["MEMBER", "OLD DATA"], asides);
        text.line([(Tone::Plain, "Delete these folders when you are sure. To go back, run:")]);
        text.line([(
            Tone::Strong,
            format!("  etcdctl-provision restore --bare-db {place}/snap/db"),
        )]);
    }
    text
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<(Tone, String)> {
    cells.map(|cell| (Tone::Plain, cell.to_owned())).into()
}
