//! Steps that sign.

use std::collections::BTreeMap;

use provision_pki::Authority;
use provision_plan::state::{Code, sha256};
use provision_plan::step::{Action, ClientCertificate, MemberCertificates};

use super::Task;
use crate::controller::keys;
use crate::service::status::read_status;
use crate::{Failure, clock};

impl<'a> Task<'a> {
    pub(super) fn create_ca(self) -> Result<(), Failure> {
        let session = self.run.session;
        Ok(match session.seen.record().is_some_and(|record| !record.authorities.is_empty()) {
            true => session.keys.folder.replace_ca(&session.fresh_ca),
            false => session.keys.folder.create_ca(&session.fresh_ca),
        }?)
    }

    fn signer(self) -> Result<&'a Authority, Failure> {
        let session = self.run.session;
        let fresh = self.run.plan.steps.iter().any(|step| step.action == Action::CreateCa);
        let signer = if fresh { Some(&session.fresh_ca) } else { session.keys.signer.as_ref() };
        signer.ok_or_else(|| {
            Failure::failed(Code::CaMissing, "the CA's key is not here", "put it in tls.dir")
        })
    }

    pub(super) fn issue_client(self, wanted: &ClientCertificate) -> Result<(), Failure> {
        let pair = keys::issue(self.signer()?, wanted, self.earliest_clock())?;
        Ok(self.run.session.keys.folder.write_pair(&wanted.name, &pair)?)
    }

    /// A certificate has to be valid already on the machine whose clock is furthest behind.
    fn earliest_clock(self) -> i64 {
        let session = self.run.session;
        let behind = session.seen.seen().map(|(_, host)| session.run_inputs.now - host.clock).max();
        clock::now() - behind.filter(|seconds| *seconds > 600).unwrap_or(0)
    }

    pub(super) async fn renew_member(self, wanted: &MemberCertificates) -> Result<(), Failure> {
        let (node, member) = (self.node()?, &wanted.member);
        let served: Vec<_> = wanted.names.iter().chain(&wanted.leaving).cloned().collect();
        let mut dialling = served.clone();
        dialling.extend(wanted.sources.iter().filter(|source| !served.contains(source)).cloned());
        // With authentication on, a common name is a user, so only the root pair may have a real one.
        let pairs = [
            ("server", format!("{member} (server)"), served),
            ("peer", format!("{member} (peer)"), dialling),
            ("root", "root".to_owned(), Vec::new()),
        ];

        let mut script = self.script();
        let mut alike = BTreeMap::<_, Vec<String>>::new();
        let mut put = |name: &str, group: &str, mode: &str, text: &str| {
            script.call("put_certificate", &[&name, &sha256(text), &text]);
            alike.entry([format!("root:{group}"), mode.to_owned()]).or_default().push(name.into());
        };
        let mut fingerprint = None;
        for (name, common_name, sans) in pairs {
            let (server, valid_for) = (name != "root", self.cluster().tls.valid_for);
            let request =
                ClientCertificate { name: name.into(), common_name, sans, server, valid_for };
            let pair = keys::issue(self.signer()?, &request, self.earliest_clock())?;
            let (group, mode) =
                if server { (wanted.group.as_str(), "640") } else { ("root", "600") };
            put(&format!("{name}.pem"), "root", "644", &pair.cert);
            put(&format!("{name}-key.pem"), group, mode, pair.key.expose());
            let leaf = provision_pki::inspect(&pair.cert)?.into_iter().next();
            fingerprint = fingerprint.or(leaf.map(|leaf| leaf.fingerprint));
        }
        put(
            "names",
            "root",
            "644",
            &wanted.names.iter().map(|name| format!("{name}\n")).collect::<String>(),
        );
        for (protection, names) in &alike {
            script.call_with("protect_certificates", protection.iter().chain(names));
        }
        self.change(script.call("switch_certificates", &[&wanted.path])).await?;

        // A member without a quorum shakes no hands, and one without TLS has nothing to show.
        let serves_tls = self
            .seen()
            .and_then(|host| host.current.as_ref())
            .is_some_and(|current| !current.trust.is_empty());
        if serves_tls && read_status(node, self.cluster()).await?.report().is_some() {
            let served = node.client()?.served_certificate().await?;
            if fingerprint != Some(sha256(served)) {
                let message = format!("{} still presents its old certificate", node.id);
                return Err(Failure::failed(
                    Code::CertInvalid,
                    message,
                    format!("run `restart {}`", node.id),
                ));
            }
        }
        Ok(())
    }
}
