//! `certs list`.

use provision_engine::{clock, local_certificates};
use provision_inventory::Cluster;
use provision_plan::state::observed::Sight;
use provision_plan::state::timestamp;
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::flags::Planning;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Serialize)]
struct Row {
    /// A member, `tls.dir`, or `issued` for one that only the hosts' records know of.
    place: String,
    name: String,
    names: Vec<String>,
    expires: Option<String>,
    /// `ok`, `expiring`, `expired`, `old CA`, or what is wrong with its files.
    state: String,
}

pub async fn run(context: &Context, cluster: &Cluster) -> Outcome {
    let session = context.look(cluster, &Planning::default()).await?;
    let seen = session.seen().clone();
    session.close().await;

    let recorded = seen.record().and_then(|record| record.authorities.first());
    let signer = recorded.or(seen.controller.ca.as_ref()).map(|ca| &ca.fingerprint);
    let margin = i64::try_from(cluster.tls.renew_before.as_secs()).unwrap_or(i64::MAX);
    let row = |place: &str, name: &str, names: Vec<String>, not_after: i64, ca: Option<&String>| {
        let state = match not_after.saturating_sub(clock::now()) {
            ..=0 => "expired",
            _ if ca != signer => "old CA",
            left if left < margin => "expiring",
            _ => "ok",
        };
        Row {
            place: place.into(),
            name: name.into(),
            names,
            expires: Some(timestamp::rfc3339(not_after)),
            state: state.into(),
        }
    };

    let mut rows = Vec::new();
    for local in local_certificates(cluster, |failure| context.terminal.warn(&failure.message)) {
        let ca = local.is_ca.then_some(&local.fingerprint).or(local.signer.as_ref());
        rows.push(row("tls.dir", &local.file, local.names.clone(), local.not_after, ca));
    }
    for (name, client) in seen.record().iter().flat_map(|record| &record.clients) {
        if rows.iter().all(|row| row.name != format!("{name}.pem")) {
            rows.push(row("issued", name, Vec::new(), client.not_after, Some(&client.signer)));
        }
    }
    for (id, sight) in &seen.hosts {
        let leaves = match sight {
            Sight::Seen(host) => host.certificates.iter().flat_map(|all| all.leaves()),
            Sight::Unseen(why) => {
                context
                    .terminal
                    .warn(&format!("the certificates of {id} are not listed: {}", why.message));
                continue;
            }
        };
        rows.extend(leaves.map(|(name, leaf)| match leaf {
            Ok(leaf) if leaf.sans.is_empty() => row(
                &id.0,
                name,
                vec![format!("CN={}", leaf.common_name)],
                leaf.not_after,
                leaf.signer.as_ref(),
            ),
            Ok(leaf) => row(
                &id.0,
                name,
                leaf.sans.iter().cloned().collect(),
                leaf.not_after,
                leaf.signer.as_ref(),
            ),
            Err(fault) => Row {
                place: id.to_string(),
                name: name.into(),
                names: Vec::new(),
                expires: None,
                state: fault.clone(),
            },
        }));
    }
    context.show(&json!({"certificates": rows}), || text(&rows));
    Ok(Answer::Yes)
}

fn text(rows: &[Row]) -> Text {
    let cells = rows.iter().map(|row| {
        let date = row
            .expires
            .as_deref()
            .and_then(|time| time.split_once('T'))
            .map_or("-", |(date, _)| date);
        // Every member answers to these, so they say nothing.
        let names = row
            .names
            .iter()
            .filter(|name| !["localhost", "127.0.0.1", "::1"].contains(&name.as_str()));
        vec![
            (Tone::Strong, row.place.clone()),
            (Tone::Plain, row.name.clone()),
            (Tone::Plain, date.to_owned()),
            (if row.state == "ok" { Tone::Good } else { Tone::Warning }, row.state.clone()),
            (Tone::Plain, names.cloned().collect::<Vec<_>>().join(", ")),
        ]
    });
    Text::new()
        .table(&["WHERE", "CERTIFICATE", "EXPIRES", "STATE", "NAMES"], cells.collect())
        .clone()
}
