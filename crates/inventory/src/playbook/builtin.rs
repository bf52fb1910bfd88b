//! The playbooks that every cluster has, embedded in the binary.

use std::sync::LazyLock;

use super::compile::{Compiled, Home, compile};
use crate::Error;
use crate::input::Document;

macro_rules! embed {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../playbooks/builtin/", $name)))),+]
    };
}

pub(crate) fn playbooks() -> Result<&'static [Compiled], Error> {
    static COMPILED: LazyLock<Result<Vec<Compiled>, Error>> = LazyLock::new(|| {
        let playbooks = embed!(
            "host.yaml",
            "binaries.yaml",
            "certificates.yaml",
            "service.yaml",
            "backup.yaml"
        );
        let templates = embed!("etcd.service", "start.sh", "backup.sh");
        let load = |(name, text): (&str, &str)| {
            compile(name, Document::decode(name, text.as_bytes())?, Home::Builtin(&templates))
        };
        playbooks.into_iter().map(load).collect()
    });
    COMPILED.as_deref().map_err(Error::clone)
}
