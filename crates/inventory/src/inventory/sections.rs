//! The `etcd`, `ssh` and `tls` sections.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use super::values::Origin;
use super::{Reader, syntax};
use crate::input::{LocalPath, Optional};
use crate::{Cluster, Error, Etcd, Name, OwnCa, Signing, Source, Ssh, Tls};

const VALID_FOR: Duration = Duration::from_secs(730 * 24 * 60 * 60);

impl Reader<'_> {
    pub(super) fn etcd(&self, written: &syntax::Etcd) -> Result<Etcd, Error> {
        let document = self.document;
        let etcd = Etcd {
            version: document.get(&written.version)?,
            source: match document.optional(&written.source)?.zip(written.source.0.as_ref()) {
                None => Source::Upstream,
                Some((Origin::Url(url), _)) => Source::Url(url),
                Some((Origin::Path(path), field)) => {
                    let path = path.starting_at(document.folder(&field.at));
                    Source::Path(path.to_string_lossy().into_owned())
                }
            },
            sha256: (written.sha256.0.iter())
                .map(|(arch, sum)| Ok((document.get(arch)?, document.get(sum)?.0)))
                .collect::<Result<_, Error>>()?,
            service: self.service(&written.service)?,
            install_root: document.optional(&written.install_dir)?.unwrap_or_default().root(),
            client_port: self.port(&written.client_port)?.unwrap_or(2379),
            peer_port: self.port(&written.peer_port)?.unwrap_or(2380),
            metrics_port: self.port(&written.metrics_port)?,
        };
        let ports = [Some(etcd.client_port), Some(etcd.peer_port), etcd.metrics_port];
        for field in [&written.metrics_port, &written.peer_port, &written.client_port] {
            let Some(field) = &field.0 else { continue };
            let port = document.get(field)?.get();
            if ports.iter().filter(|other| **other == Some(port)).count() > 1 {
                let hint = "give `client_port` (2379 unless set), `peer_port` (2380 unless set) \
                            and `metrics_port` a port each";
                return Err(document.error(&field.at, format!("port {port} is used twice"), hint));
            }
        }
        Ok(etcd)
    }

    /// A reset deletes our folder of binaries whole, and a data directory is closed to all but etcd.
    pub(super) fn require_binaries_apart(
        &self,
        written: &syntax::Etcd,
        cluster: &Cluster,
    ) -> Result<(), Error> {
        let (Some(field), root) = (&written.install_dir.0, &cluster.etcd.install_root) else {
            return Ok(());
        };
        let of_members =
            cluster.members.iter().flat_map(|it| [&it.data_dir].into_iter().chain(&it.wal_dir));
        let mut dirs = of_members.chain(cluster.backup.iter().map(|backup| &backup.dir));
        match dirs.find(|dir| dir.starts_with(root) || root.starts_with(dir)) {
            Some(dir) => {
                let cause = format!("the binaries would be in {root}, which overlaps with {dir}");
                Err(self.document.error(
                    &field.at,
                    cause,
                    "keep them apart from data and snapshots",
                ))
            }
            None => Ok(()),
        }
    }

    fn service(&self, written: &Optional<Name>) -> Result<Name, Error> {
        match &written.0 {
            None => self.document.convert("etcd", &(0..0)),
            Some(field) if field.text.ends_with(".service") => {
                let cause = "`service` is the unit's name without its suffix";
                Err(self.document.error(&field.at, cause, "remove `.service`"))
            }
            Some(field) => self.document.get(field),
        }
    }

    /// The section as written, with what it leaves out taken from `base`.
    pub(super) fn ssh(&self, written: &syntax::Ssh, base: &Ssh) -> Result<Ssh, Error> {
        let (document, base) = (self.document, base.clone());
        Ok(Ssh {
            host: document.optional(&written.host)?.map(|host| host.0).or(base.host),
            user: document.optional(&written.user)?.map(|user| user.0).or(base.user),
            port: self.port(&written.port)?.or(base.port),
            key: self.optional_path(&written.key)?.or(base.key),
            known_hosts: self.optional_path(&written.known_hosts)?.or(base.known_hosts),
            host_keys: document.optional(&written.host_keys)?.or(base.host_keys),
            host_key: document.optional(&written.host_key)?.map(|key| key.0).or(base.host_key),
            jump: document.optional(&written.jump)?.map(|jump| jump.0).or(base.jump),
            password: written.password.resolve(document).or(base.password),
            sudo_password: written.sudo_password.resolve(document).or(base.sudo_password),
            relay: document.optional(&written.relay)?.or(base.relay),
        })
    }

    pub(super) fn tls(&self, written: &syntax::Tls, cluster: &Name) -> Result<Tls, Error> {
        let document = self.document;
        let valid_for = document.optional(&written.valid_for)?.unwrap_or(VALID_FOR);
        let renew_before = document.optional(&written.renew_before)?.unwrap_or(valid_for / 4);
        if let Some(field) = written.renew_before.0.as_ref().filter(|_| renew_before >= valid_for) {
            let cause = "certificates would be due for renewal as soon as they are issued";
            let hint = "make `renew_before` shorter than `valid_for`, which is 730d unless set";
            return Err(document.error(&field.at, cause, hint));
        }
        let sans: BTreeSet<_> =
            written.sans.iter().map(|san| document.get(san)).collect::<Result<_, _>>()?;
        let default_dir = || self.folder.join("pki").join(cluster.as_str());
        Ok(Tls {
            enabled: document.optional(&written.enabled)?.unwrap_or(true),
            allow_plain_clients: document.optional(&written.allow_plain_clients)?.unwrap_or(false),
            dir: self.optional_path(&written.dir)?.unwrap_or_else(default_dir),
            ca: written.ca.as_ref().map(|ca| self.own_ca(ca)).transpose()?,
            trust: written
                .trust
                .iter()
                .map(|file| document.path(file))
                .collect::<Result<_, _>>()?,
            sans: sans.into_iter().collect(),
            valid_for,
            renew_before,
        })
    }

    fn own_ca(&self, written: &syntax::Ca) -> Result<OwnCa, Error> {
        let document = self.document;
        let signing = match (written.key.resolve(document), written.sign.as_deref()) {
            (None, None) => Signing::Ticket,
            (Some(key), None) => Signing::Key(key),
            (None, Some([program, arguments @ ..])) => {
                let path: LocalPath = document.convert(&program.text, &program.at)?;
                Signing::Program {
                    // As in a shell, a bare name is looked for in PATH.
                    program: match program.text.contains('/') {
                        true => path.starting_at(document.folder(&program.at)),
                        false => program.text.clone().into(),
                    },
                    arguments: arguments
                        .iter()
                        .map(|word| document.get(word))
                        .collect::<Result<_, _>>()?,
                }
            }
            (None, Some([])) => {
                let hint = "write the program and its arguments, as in `sign: [./sign.sh]`";
                return Err(document.error(
                    &written.cert.at,
                    "this CA's `sign` names no program",
                    hint,
                ));
            }
            (Some(_), Some(_)) => {
                let cause = "this CA has both `key` and `sign`";
                return Err(document.error(&written.cert.at, cause, "keep one of them"));
            }
        };
        Ok(OwnCa { cert: document.path(&written.cert)?, signing })
    }

    fn port(&self, field: &Optional<NonZeroU16>) -> Result<Option<u16>, Error> {
        Ok(self.document.optional(field)?.map(NonZeroU16::get))
    }

    fn optional_path(&self, field: &Optional<LocalPath>) -> Result<Option<PathBuf>, Error> {
        field.0.as_ref().map(|field| self.document.path(field)).transpose()
    }
}
