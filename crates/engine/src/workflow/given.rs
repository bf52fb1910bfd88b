//! The certificates that `certs revoke` and `certs import` are given, judged by what was observed.

use std::path::{Path, PathBuf};

use provision_pki::{CertInfo, Csr};
use provision_plan::planners::Operation;
use provision_plan::planners::certs::{Revocation, Revoked};
use provision_plan::state::{ClientCertificate, Code, Holder, Leaf};
use provision_plan::step::{Answer, Recipient};

use super::change::Request;
use crate::controller::signing::from_pki;
use crate::controller::{local, pem};
use crate::{Failure, Session, clock};

struct File {
    path: PathBuf,
    certificates: Vec<CertInfo>,
}

impl File {
    fn read(path: &Path) -> Result<Self, Failure> {
        let text = provision_files::read_text(path).map_err(|cause| {
            Failure::bad_input(
                format!("cannot read {}: {cause}", path.display()),
                "name a certificate in PEM",
            )
        })?;
        let certificates =
            provision_pki::inspect(&text).map_err(|error| refusal(path, &error, error.hint()))?;
        Ok(Self { path: path.to_owned(), certificates })
    }

    fn leaves(&self) -> impl Iterator<Item = &CertInfo> {
        self.certificates.iter().filter(|cert| !cert.is_ca)
    }

    fn cas(&self) -> String {
        self.certificates.iter().filter(|cert| cert.is_ca).map(|cert| cert.pem.as_str()).collect()
    }
}

fn refusal(path: &Path, cause: impl std::fmt::Display, hint: impl Into<String>) -> Failure {
    Failure::bad_input(format!("{}: {cause}", path.display()), hint)
}

/// `certs revoke FILE`.
pub fn revocation(path: &Path, disconnect: bool) -> Result<Request, Failure> {
    let file = File::read(path)?;
    Ok(Request::Observed(Box::new(move |session| {
        let refuse = |cause, hint| Err(refusal(&file.path, cause, hint));
        let cert = match Vec::from_iter(file.leaves())[..] {
            [cert] => cert,
            [] => {
                return refuse(
                    "this is a CA's certificate",
                    "to be rid of a CA, rotate it or take it off tls.trust",
                );
            }
            _ => {
                return refuse(
                    "it holds several certificates",
                    "give each a file of its own, and revoke one at a time",
                );
            }
        };
        let trusted = session
            .seen
            .seen()
            .flat_map(|(_, host)| &host.current)
            .flat_map(|current| &current.trust);
        let known: String = trusted.map(|ca| ca.pem.as_str()).collect();
        let leaf = pem::describe(cert, &format!("{}{}", cert.pem, file.cas()), &known);
        let presented = provision_pki::inspect(&session.keys.chain).unwrap_or_default();
        if !known.is_empty() && leaf.signer.is_none() {
            return refuse(
                "no CA that the members trust has signed it, so this cluster refuses it already",
                "check the file and -f; if it is from an intermediate, put that after it in the file",
            );
        }
        if presented.iter().chain(&file.certificates).any(|ca| ca.is_ca && ca.serial == leaf.serial)
        {
            return refuse(
                "its CA has the same serial number, and etcd would turn away all who present that",
                "move to another CA",
            );
        }
        Ok(Operation::Revoke(Revocation { which: Revoked::File(leaf), disconnect }))
    })))
}

/// `certs import`. A folder stands for the certificates in it.
pub fn answers(paths: &[PathBuf]) -> Result<Request, Failure> {
    let mut files = Vec::new();
    for path in paths {
        let is_certificate = |path: &PathBuf| {
            let name = path.to_string_lossy().to_lowercase();
            [".pem", ".crt", ".cer"].iter().any(|end| name.ends_with(end))
                && !name.ends_with("-key.pem")
        };
        let inside =
            || Ok::<_, Failure>(local::entries(path)?.into_iter().filter(is_certificate).collect());
        for path in if path.is_dir() { inside()? } else { vec![path.clone()] } {
            files.push(File::read(&path)?);
        }
    }
    if files.iter().all(|file| file.leaves().next().is_none()) {
        let message = "none of these files holds a member's or client's certificate";
        return Err(Failure::bad_input(
            message,
            "name the CA's answers, or the folder that holds them",
        ));
    }
    Ok(Request::Observed(Box::new(move |session| Ok(Operation::Import(pair_up(session, &files)?)))))
}

/// Finds each certificate's request by its key. One that has been imported already is passed over.
fn pair_up(session: &Session, files: &[File]) -> Result<Vec<Answer>, Failure> {
    let (requests, in_place) = (requests(session)?, in_place(session));
    let (cas, chain): (String, _) = (files.iter().map(File::cas).collect(), &session.keys.chain);
    let ledger = session.seen.ledger(clock::now());
    let mut answers: Vec<Answer> = Vec::new();
    for (path, cert) in files.iter().flat_map(|file| file.leaves().map(|cert| (&file.path, cert))) {
        let leaf = pem::describe(cert, &format!("{}{cas}", cert.pem), chain);
        let is_it =
            |other: &Leaf| (&other.serial, other.subject()) == (&leaf.serial, leaf.subject());
        let request = requests.iter().find(|(_, csr)| csr.is_answered_by(&cert.pem));
        if in_place.iter().copied().chain(answers.iter().map(|answer| &answer.leaf)).any(is_it) {
            continue;
        }
        let Some((to, csr)) = request else {
            // A client's request is gone once its files are written.
            if session.seen.controller.clients.certificates.contains_key(&leaf.serial) {
                continue;
            }
            let cause = format!("no request waits for the certificate of {:?}", leaf.common_name);
            return Err(refusal(
                path,
                cause,
                "run `certs request`, and have the CA sign the requests as they are now",
            ));
        };
        if answers.iter().any(|answer| answer.to == *to) {
            let cause =
                format!("it holds a second answer to the request for {:?}", leaf.common_name);
            return Err(refusal(path, cause, "give only the one that is to be used"));
        }
        let accepted = csr.accept(&format!("{}{cas}", cert.pem), chain, clock::now());
        let pem = accepted
            .map_err(|error| Failure { code: Code::Pki, ..refusal(path, &error, error.hint()) })?;
        let mut taken = ledger.clone();
        answers.iter().for_each(|answer| {
            taken.add(&answer.leaf, Holder::Other { common_name: answer.leaf.common_name.clone() })
        });
        pem::require_new_serials(&taken, &pem)
            .map_err(|failure| refusal(path, failure.message, failure.hint))?;
        answers.push(Answer { to: to.clone(), leaf, pem });
    }
    Ok(answers)
}

fn requests(session: &Session) -> Result<Vec<(Recipient, Csr)>, Failure> {
    let mut requests = Vec::new();
    for (id, host) in session.seen.seen() {
        let of_roles = host.requests.iter();
        requests.extend(of_roles.filter_map(|(role, waiting)| {
            Some((Recipient::Member(id.clone(), *role), Csr::read(&waiting.csr)?))
        }));
    }
    for (name, csr) in session.keys.folder.client_requests()? {
        let client = ClientCertificate { name, subject: from_pki(&csr.subject), valid_for: None };
        requests.push((Recipient::Client(client), csr));
    }
    Ok(requests)
}

/// What the hosts have in use, or have waiting.
fn in_place(session: &Session) -> Vec<&Leaf> {
    let leaves = session.seen.seen().flat_map(|(_, host)| {
        let installed = host.certificates.iter().flat_map(|all| all.usable()).map(|(_, leaf)| leaf);
        installed.chain(host.requests.values().flat_map(|waiting| &waiting.answer))
    });
    leaves.collect()
}
