//! Steps that write requests for a CA that answers by ticket, and take its answers.

use provision_pki::{Csr, Pair};
use provision_plan::state::{CertRole, ClientCertificate, Code, layout};
use provision_plan::step::{Answer, MemberCertificates, Recipient};

use super::Task;
use crate::Failure;
use crate::controller::signing::{from_pki, to_pki};

/// No client's name holds an `@`.
fn request_name(role: CertRole, member: impl std::fmt::Display) -> String {
    format!("{role}@{member}")
}

impl Task<'_> {
    /// A request that waits already is kept, as its ticket may be under way.
    pub(super) fn request_client(self, wanted: &ClientCertificate) -> Result<(), Failure> {
        let folder = &self.run.session.keys.folder;
        let waiting = folder.read_request(&wanted.name)?;
        if waiting.is_none_or(|(csr, _)| from_pki(&csr.subject) != wanted.subject) {
            let (csr, key) = Csr::generate(&to_pki(&wanted.subject))?;
            folder.write_request(&wanted.name, &csr.pem, Some(&key))?;
        }
        Ok(())
    }

    pub(super) async fn request(
        self,
        wanted: &MemberCertificates,
        roles: &[CertRole],
    ) -> Result<(), Failure> {
        let (folder, mut script) = (layout::requests(self.cluster()), self.script());
        let mut requests = Vec::new();
        for &role in roles {
            let waiting = self.seen().and_then(|host| host.requests.get(&role));
            // An answer that is there has been found wanting, and its key goes with it.
            let waiting = waiting.filter(|waiting| {
                waiting.answer.is_none() && wanted.is_met_by(role, &waiting.subject)
            });
            if let Some(waiting) = waiting {
                requests.push((role, waiting.csr.clone()));
                continue;
            }
            let (csr, key) = Csr::generate(&to_pki(&wanted.subject(role)))?;
            script.put_text(
                &folder.join(&format!("{role}-key.pem")),
                "root:root",
                "600",
                key.expose(),
            );
            script.put_text(&folder.join(&format!("{role}.csr")), "root:root", "644", &csr.pem);
            requests.push((role, csr.pem));
        }
        // No request goes out before its key is safe.
        self.change(&script).await?;
        for (role, csr) in requests {
            self.run.session.keys.folder.write_request(
                &request_name(role, &wanted.member),
                &csr,
                None,
            )?;
        }
        Ok(())
    }

    pub(super) async fn import(self, answer: &Answer) -> Result<(), Failure> {
        let folder = &self.run.session.keys.folder;
        match &answer.to {
            Recipient::Member(id, role) => {
                let (path, mut script) =
                    (layout::requests(self.cluster()).join(&format!("{role}.pem")), self.script());
                script.put_text(&path, "root:root", "644", &answer.pem);
                self.change(&script).await?;
                Ok(folder.remove_request(&request_name(*role, id))?)
            }
            Recipient::Client(ClientCertificate { name, .. }) => {
                let waiting =
                    folder.read_request(name)?.filter(|(csr, _)| csr.is_answered_by(&answer.pem));
                let (_, key) = waiting.ok_or_else(|| {
                    let message =
                        format!("the request of {name} has changed since this was planned");
                    Failure::failed(Code::Pki, message, "have the CA sign the new one")
                })?;
                folder.write_pair(name, &Pair { cert: answer.pem.clone(), key })?;
                Ok(folder.remove_request(name)?)
            }
        }
    }
}
