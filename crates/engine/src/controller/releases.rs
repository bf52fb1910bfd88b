//! Gets hold of the binaries that a plan installs, before any host is touched.

use std::collections::{BTreeMap, BTreeSet};

use provision_etcd::release;
use provision_etcd::release::{Binary, Release, Request};
use provision_inventory::{BinarySource, Cluster, Source};
use provision_plan::state::Code;
use provision_plan::step::{Action, Install, Plan};
use provision_spec::Arch;

use crate::{Event, Events, Failure, Kind};

#[derive(Debug, Default)]
pub struct Binaries(BTreeMap<Arch, Release>);

impl Binaries {
    pub async fn for_plan(
        cluster: &Cluster,
        plan: &Plan,
        events: &Events,
    ) -> Result<Self, Failure> {
        let from_release =
            || installs(plan).filter(|install| matches!(install.source, BinarySource::Release(_)));
        let mut binaries = Self::default();
        for arch in from_release().map(|install| install.arch).collect::<BTreeSet<_>>() {
            binaries.0.insert(arch, fetch(cluster, arch, events).await?);
        }
        from_release().try_for_each(|install| binaries.find(install).map(drop))?;
        Ok(binaries)
    }

    /// The SHA-256 of each binary that the plan installs, by its file name and architecture.
    pub fn checksums(&self, plan: &Plan) -> BTreeMap<String, String> {
        let sums = installs(plan).filter_map(|install| {
            Some((format!("{} ({})", install.path, install.arch), self.find(install).ok()?.sha256))
        });
        sums.collect()
    }

    pub(crate) fn find(&self, install: &Install) -> Result<Binary, Failure> {
        match &install.source {
            BinarySource::Local { file, sha256, size } => Ok(Binary {
                path: file.clone(),
                size: *size,
                sha256: sha256.clone(),
                examined: None,
            }),
            BinarySource::Release(tool) => {
                let binary =
                    self.0.get(&install.arch).and_then(|release| release.binaries.get(tool));
                binary.cloned().ok_or_else(|| {
                    let message = format!("etcd.source has no {tool} for {}", install.arch);
                    Failure::new(
                        Kind::BadInput,
                        Code::BadBinary,
                        message,
                        format!("add the {tool} of {}", install.version),
                    )
                })
            }
        }
    }
}

pub(crate) fn installs(plan: &Plan) -> impl Iterator<Item = &Install> {
    plan.steps.iter().filter_map(|step| match &step.action {
        Action::Install(install) => Some(install),
        _ => None,
    })
}

pub(crate) fn request(cluster: &Cluster, arch: Arch) -> Request {
    let version = cluster.etcd.version;
    let expand =
        |text: &str| text.replace("{version}", &version.to_string()).replace("{arch}", arch.name());
    let source = match &cluster.etcd.source {
        Source::Upstream => release::Source::Upstream,
        Source::Path(path) => release::Source::Path(expand(path).into()),
        Source::Url(url) => release::Source::Url(expand(url)),
    };
    let sha256 = cluster.etcd.sha256.get(&arch).cloned();
    Request { source, version, arch, sha256, cache: release::default_cache() }
}

pub(crate) async fn fetch(
    cluster: &Cluster,
    arch: Arch,
    events: &Events,
) -> Result<Release, Failure> {
    let request = request(cluster, arch);
    let (events, what) = (events.clone(), format!("etcd {} for {arch}", request.version));
    let fetched = tokio::task::spawn_blocking(move || {
        release::fetch(&request, &|done, total| {
            events(Event::Download { what: &what, done, total })
        })
    });
    let fetched = fetched
        .await
        .map_err(|cause| Failure::failed(Code::Download, cause.to_string(), "try again"))?;
    fetched.map_err(failure)
}

pub(crate) fn failure(error: release::ReleaseError) -> Failure {
    match error.is_bad_input() {
        true => Failure::new(Kind::BadInput, Code::BadBinary, error.to_string(), error.hint()),
        false => Failure::failed(Code::Download, error.to_string(), error.hint()),
    }
}
