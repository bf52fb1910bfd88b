//! `usage`.

use clap::Args;
use provision_engine::controller::snapshot_file::Source;
use provision_engine::workflow::backup::fetch;
use provision_engine::workflow::usage::{Measured, live, of_snapshot};
use provision_plan::state::count;
use serde_json::json;

use crate::context::Context;
use crate::render::{bytes, share};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Usage {
    /// Read this in place of the cluster: a file, - for stdin, MEMBER:PATH or latest
    #[arg(value_name = "SNAPSHOT")]
    snapshot: Option<String>,
    /// Only the keys under this prefix, by the next part of their names
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    /// How many prefixes to show
    #[arg(long, value_name = "COUNT", default_value = "15")]
    top: usize,
    /// The snapshot is a copy of a member's snap/db, and so has no hash to check
    #[arg(long, requires = "snapshot")]
    bare_db: bool,
}

pub async fn run(context: &Context, flags: &Usage) -> Outcome {
    let prefix = flags.prefix.as_bytes();
    let Measured { member, usage, size, in_use, quota } = match &flags.snapshot {
        Some(name) => of_snapshot(
            &fetch(context, || context.load(), &Source::named(name, flags.bare_db)).await?,
            prefix,
        )?,
        None => live(context, &context.load()?, prefix).await?,
    };
    let (groups, largest, live) = (usage.groups(), usage.largest(), usage.live_bytes());
    let (history, free) =
        (prefix.is_empty().then(|| in_use.saturating_sub(live)), size.saturating_sub(in_use));
    let document = json!({
        "member": member, "size": size, "quota": quota, "keys": usage.keys(),
        "live": live, "history": history, "free": free,
        "prefixes": groups, "largest": largest,
    });
    context.show(&document, || {
        let (mut text, plain) = (Text::new(), |cell| (Tone::Plain, cell));
        let whose = member
            .as_ref()
            .map_or("The snapshot".into(), |member| format!("The database of {member}"));
        let of_quota =
            quota.map(|quota| format!(", {} of its quota of {}", share(size, quota), bytes(quota)));
        text.paragraph(
            0,
            Tone::Strong,
            &whose,
            &format!(" is {}{}.", bytes(size), of_quota.unwrap_or_default()),
        )
        .blank();
        let keys =
            count(usage.keys(), "key") + if prefix.is_empty() { "" } else { " under the prefix" };
        let parts = [
            (keys, Some(live), "deleting keys"),
            ("history and slack".into(), history, "defrag --compact"),
            ("free pages".into(), Some(free), "defrag"),
        ];
        let rows = parts.into_iter().filter_map(|(part, taken, cure)| {
            Some([part, bytes(taken?), share(taken?, size), cure.into()].map(plain).into())
        });
        text.table(&["PART", "SIZE", "SHARE", "FREED BY"], rows.collect());
        if !groups.is_empty() {
            let rows = groups.iter().take(flags.top).map(|group| {
                [bytes(group.bytes), group.keys.to_string(), group.label().into()].map(plain).into()
            });
            text.blank().table(&["SIZE", "KEYS", "PREFIX"], rows.collect());
            if groups.len() > flags.top {
                text.line([(
                    Tone::Faint,
                    format!("and {} more, which --top shows", groups.len() - flags.top),
                )]);
            }
            let rows = largest
                .iter()
                .map(|large| [bytes(large.bytes), large.key.clone()].map(plain).into());
            text.blank().table(&["SIZE", "LARGEST KEYS"], rows.collect());
        }
        text
    });
    Ok(Answer::Yes)
}
