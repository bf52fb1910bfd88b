//! Steps that issue certificates, and those that enter them in the ledger.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::time::Duration;

use provision_inventory::Signing;
use provision_pki::{KeyPem, Pair};
use provision_plan::state::{
    CertRole, ClientCertificate, Code, Holder, Leaf, Ledger, Standing, Subject, layout, sha256,
};
use provision_plan::step::{Action, LedgerCopy, MemberCertificates, ServerPair};

use super::Task;
use crate::controller::signing::{Program, to_pki};
use crate::controller::{local, pem};
use crate::service::status::read_status;
use crate::session::Script;
use crate::{Failure, clock};

impl Task<'_> {
    pub(super) fn create_ca(self) -> Result<(), Failure> {
        let session = self.run.session;
        Ok(match session.seen.record().is_some_and(|record| !record.authorities.is_empty()) {
            true => session.keys.folder.replace_ca(&session.fresh_ca),
            false => session.keys.folder.create_ca(&session.fresh_ca),
        }?)
    }

    async fn sign(
        self,
        kind: &str,
        subject: &Subject,
        valid_for: Duration,
    ) -> Result<Pair, Failure> {
        let (session, cluster) = (self.run.session, self.cluster());
        if let Some(Signing::Program { program, arguments }) = cluster.tls.signing() {
            // A CA that keeps its serial number in a file cannot sign twice at once.
            let _turn = self.run.signing.lock().await;
            let program = Program { cluster, path: program, arguments, chain: &session.keys.chain };
            return program.sign(kind, subject, valid_for, || self.earliest_clock()).await;
        }
        let fresh = self.run.plan.steps.iter().any(|step| step.action == Action::CreateCa);
        let signer = if fresh { Some(&session.fresh_ca) } else { session.keys.signer.as_ref() };
        let signer = signer.ok_or_else(|| {
            Failure::failed(Code::CaMissing, "the CA's key is not here", "put it in tls.dir")
        })?;
        Ok(signer.issue(&to_pki(subject), self.earliest_clock(), valid_for)?)
    }

    /// Signs, and notes the certificate for the ledger. It is valid when this returns.
    async fn issue(self, holder: Holder, subject: &Subject) -> Result<(Pair, Leaf), Failure> {
        let session = self.run.session;
        let valid_for = holder.client().and_then(|client| client.valid_for);
        let kind = match &holder {
            Holder::Member { role, .. } => role.name(),
            Holder::Client(_) | Holder::Other { .. } | Holder::Lost => "client",
        };
        let pair =
            self.sign(kind, subject, valid_for.unwrap_or(self.cluster().tls.valid_for)).await?;
        let known = format!("{}{}", session.keys.chain, session.fresh_ca.cert_pem());
        let leaf = pem::leaf(&pair.cert, pair.key.expose(), &known).map_err(|fault| {
            Failure::failed(Code::Pki, format!("a new certificate {fault}"), "report this")
        })?;
        pem::require_new_serials(&self.with_issued(session.seen.ledger(clock::now())), &pair.cert)?;
        self.note_issued(leaf.clone(), holder);
        let wait = u64::try_from(leaf.not_before.saturating_sub(self.earliest_clock()));
        tokio::time::sleep(Duration::from_secs(wait.unwrap_or(0))).await;
        Ok((pair, leaf))
    }

    fn note_issued(self, leaf: Leaf, holder: Holder) {
        self.run.issued.lock().unwrap_or_else(PoisonError::into_inner).push((leaf, holder));
    }

    fn with_issued(self, mut ledger: Ledger) -> Ledger {
        for (leaf, holder) in self.run.issued.lock().unwrap_or_else(PoisonError::into_inner).iter()
        {
            ledger.add(leaf, holder.clone());
        }
        ledger
    }

    pub(super) async fn issue_client(self, wanted: &ClientCertificate) -> Result<(), Failure> {
        let (pair, _) = self.issue(Holder::Client(wanted.clone()), &wanted.subject).await?;
        Ok(self.run.session.keys.folder.write_pair(&wanted.name, &pair)?)
    }

    /// A certificate has to be valid already on the machine whose clock is furthest behind. Ours
    /// begin early enough for a clock that is minutes behind, and another CA's may not.
    fn earliest_clock(self) -> i64 {
        let session = self.run.session;
        let slack =
            if session.keys.signer.is_none() && self.cluster().tls.ca.is_some() { 1 } else { 600 };
        let behind = session.seen.seen().map(|(_, host)| session.run_inputs.now - host.clock).max();
        clock::now() - behind.filter(|seconds| *seconds > slack).unwrap_or(0)
    }

    pub(super) async fn renew_member(self, wanted: &MemberCertificates) -> Result<(), Failure> {
        let (node, requests) = (self.node()?, layout::requests(self.cluster()));
        let mut files =
            NewFiles { script: self.script(), alike: BTreeMap::new(), group: &wanted.group };
        let mut served = None;
        for role in wanted.roles() {
            let waiting = self.seen().and_then(|host| host.requests.get(&role));
            let leaf = match waiting
                .and_then(|waiting| waiting.answer.clone())
                .filter(|_| wanted.answered)
            {
                Some(leaf) => {
                    files.copy_pair(role, requests.as_str());
                    self.note_issued(leaf.clone(), wanted.holder(role));
                    leaf
                }
                None => {
                    let (pair, leaf) =
                        self.issue(wanted.holder(role), &wanted.subject(role)).await?;
                    files.put_pair(role, &pair.cert, &pair.key);
                    leaf
                }
            };
            served = served.or((role == CertRole::Server).then_some(leaf.serial));
        }
        if wanted.server == ServerPair::Kept {
            files.copy_pair(CertRole::Server, wanted.path.as_str());
            files.script.call("keep_server_name", &[&wanted.path]);
        }
        files
            .put("names", &wanted.names.iter().map(|name| format!("{name}\n")).collect::<String>());
        files.protect("names".into(), None);
        let mut script = files.finish();
        self.change(
            script.call("switch_certificates", &[&wanted.path]).call("remove_own", &[&requests]),
        )
        .await?;

        // A member without a quorum shakes no hands, and one without TLS has nothing to show.
        let current = self.seen().and_then(|host| host.current.as_ref());
        let Some(serial) =
            served.filter(|_| current.is_some_and(|current| !current.trust.is_empty()))
        else {
            return Ok(());
        };
        if read_status(node, self.cluster()).await?.report().is_some()
            && provision_pki::serial_of(node.client()?.served_certificate().await?) != Some(serial)
        {
            let message = format!("{} still presents its old certificate", node.id);
            return Err(Failure::failed(
                Code::CertInvalid,
                message,
                format!("run `restart {}`", node.id),
            ));
        }
        Ok(())
    }

    pub(super) async fn write_ledger(self, copy: &LedgerCopy) -> Result<(), Failure> {
        let (cluster, ledger) = (self.cluster(), self.with_issued(copy.ledger.clone()));
        let list = provision_pki::revocation_list(&ledger.serials(Standing::Revoked));
        let (path, mut script) = (layout::revocation_list(cluster), self.script());
        script.call("receive", &[&path, &sha256(&list), &list.len()]);
        script.call("commit", &[&path, &"root:root", &"644"]);
        script.put_text(&layout::ledger(cluster), "root:root", "600", &local::json(&ledger)?);
        self.feed(&script, list.as_slice(), list.len() as u64).await?;
        super::keep_revocations(self.run.session, &ledger);
        Ok(())
    }
}

/// The files of a host's next folder of certificates.
struct NewFiles<'a> {
    script: Script,
    /// By owner and mode.
    alike: BTreeMap<[String; 2], Vec<String>>,
    group: &'a str,
}

impl NewFiles<'_> {
    fn put(&mut self, name: &str, text: &str) {
        self.script.call("put_certificate", &[&name, &sha256(text), &text]);
    }

    fn put_pair(&mut self, role: CertRole, cert: &str, key: &KeyPem) {
        self.put(&format!("{role}.pem"), cert);
        self.put(&format!("{role}-key.pem"), key.expose());
        self.protect_pair(role);
    }

    fn copy_pair(&mut self, role: CertRole, folder: &str) {
        for name in [format!("{role}.pem"), format!("{role}-key.pem")] {
            self.script.call("copy_certificate", &[&name, &format!("{folder}/{name}")]);
        }
        self.protect_pair(role);
    }

    fn protect_pair(&mut self, role: CertRole) {
        self.protect(format!("{role}.pem"), None);
        self.protect(format!("{role}-key.pem"), Some(role));
    }

    fn protect(&mut self, name: String, key_of: Option<CertRole>) {
        let (group, mode) = match key_of {
            None => ("root", "644"),
            Some(CertRole::Root) => ("root", "600"),
            Some(CertRole::Server | CertRole::Peer) => (self.group, "640"),
        };
        self.alike.entry([format!("root:{group}"), mode.into()]).or_default().push(name);
    }

    fn finish(mut self) -> Script {
        for (protection, names) in &self.alike {
            self.script.call_with("protect_certificates", protection.iter().chain(names));
        }
        self.script
    }
}
