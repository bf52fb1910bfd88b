//! The table of `certs list`.

use itertools::Itertools;
use provision_engine::workflow::certificates::CertificateRow;
use provision_plan::state::is_peer_name;

pub(crate) use crate::terminal::text::{Text, Tone};

pub fn summary(rows: &[CertificateRow]) -> String {
    let states = rows.iter().map(|row| &row.state).sorted().dedup_with_count();
    let states = states.map(|(number, state)| format!("{number} {state}")).join(", ");
    let in_use = rows.iter().filter(|row| row.state != "revoked");
    let first = in_use.filter_map(|row| Some(row.expires.as_ref()?.split_once('T')?.0)).min();
    first.map_or("no certificates".into(), |date| format!("{states}; the first ends on {date}"))
}

pub fn text(rows: &[CertificateRow]) -> Text {
    let cells = rows.iter().map(|row| {
        let date = row
            .expires
            .as_deref()
            .and_then(|time| time.split_once('T'))
            .map_or("-", |(date, _)| date);
        // Every member answers to these, so they say nothing.
        let names = row.names.iter().filter(|name| {
            !["localhost", "127.0.0.1", "::1"].contains(&name.as_str()) && !is_peer_name(name)
        });
        vec![
            (Tone::Strong, row.place.clone()),
            (Tone::Plain, row.name.clone()),
            (Tone::Plain, date.to_owned()),
            (if row.state == "ok" { Tone::Good } else { Tone::Warning }, row.state.clone()),
            (Tone::Plain, names.cloned().join(", ")),
        ]
    });
    Text::new()
        .table(&["WHERE", "CERTIFICATE", "EXPIRES", "STATE", "NAMES"], cells.collect())
        .clone()
}
