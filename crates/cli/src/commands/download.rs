//! `download`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use provision_engine::controller::download::{Gathered, Wanted};
use provision_spec::{Arch, Version};
use serde_json::json;

use crate::context::Context;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  etcdctl-provision download vendor/etcd
  etcdctl-provision download --version 3.5.33,3.6.14 --arch arm64 vendor/etcd")]
pub struct Download {
    /// The folder, which then works as etcd.source
    dir: PathBuf,
    /// amd64, arm64, ppc64le or s390x [default: those in etcd.sha256, else amd64]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Take these upstream releases, and read no inventory [default: etcd.version]
    #[arg(long = "version", value_name = "VERSION", value_delimiter = ',')]
    versions: Vec<Version>,
}

pub async fn run(context: &Context, flags: &Download) -> Outcome {
    let cluster = flags.versions.is_empty().then(|| context.load()).transpose()?;
    let mut arches: BTreeSet<_> = flags.arch.iter().copied().collect();
    if arches.is_empty() {
        arches.extend(cluster.iter().flat_map(|cluster| cluster.etcd.sha256.keys()));
    }
    if arches.is_empty() {
        arches.insert(Arch::Amd64);
    }

    let mut releases = Vec::new();
    for arch in arches {
        let named = flags.versions.iter().map(|version| Wanted::upstream(*version, arch));
        for wanted in named.chain(cluster.iter().map(|cluster| Wanted::by(cluster, arch))) {
            releases.push(wanted.gather(flags.dir.clone(), context.terminal.events()).await?);
        }
    }
    let dir = flags.dir.display().to_string();
    context.show(&json!({"dir": dir, "releases": releases}), || text(&dir, &releases));
    Ok(Answer::Yes)
}

fn text(dir: &str, releases: &[Gathered]) -> Text {
    let row = |release: &Gathered| {
        let state = if release.downloaded { "downloaded" } else { "already there" };
        let cells = [release.file.clone(), state.to_owned(), release.sha256.clone()];
        cells.map(|cell| (Tone::Plain, cell)).into()
    };
    let next = format!("take {dir} to the site, and name it there as etcd.source.");
    let mut text = Text::new();
    text.table(&["FILE", "STATE", "SHA-256"], releases.iter().map(row).collect());
    text.blank().paragraph(0, Tone::Good, "Verified: ", &next).clone()
}
