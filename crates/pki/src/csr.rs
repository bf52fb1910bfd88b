//! Requests to a CA whose key is elsewhere, and the check of what it sends back.

use rcgen::{KeyPair, PublicKeyData};
use x509_parser::prelude::{FromDer, ParsedExtension, X509CertificationRequest};

use crate::authority::leaf_params;
use crate::certificate::{Cert, common_name, sans};
use crate::{Error, KeyPem, Result, San, Subject, Usage, armor, constraints, key};

/// A certificate that becomes valid this many seconds from now is worth waiting for.
const LONGEST_WAIT: i64 = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Csr {
    pub pem: String,
    pub subject: Subject,
    public_key: Vec<u8>,
}

impl Csr {
    /// Makes a P-256 key, and the request for it.
    pub fn generate(subject: &Subject) -> Result<(Self, KeyPem)> {
        let key = KeyPair::generate()?;
        let pem = leaf_params(subject)?.serialize_request(&key)?.pem()?;
        let csr = Self::read(&pem).ok_or(Error::Signing("its request cannot be read".into()))?;
        Ok((csr, KeyPem::new(key.serialize_pem())))
    }

    pub fn read(pem: &str) -> Option<Self> {
        let block = armor::blocks(pem).ok()?.into_iter().next()?;
        let (_, request) = X509CertificationRequest::from_der(&block.der).ok()?;
        let info = &request.certification_request_info;
        let mut subject = Subject {
            common_name: common_name(&info.subject),
            sans: Vec::new(),
            usage: Usage::Client,
        };
        for extension in request.requested_extensions().into_iter().flatten() {
            match extension {
                ParsedExtension::SubjectAlternativeName(names) => subject.sans = sans(names),
                ParsedExtension::ExtendedKeyUsage(usage) if usage.server_auth => {
                    subject.usage = Usage::ServerAndClient;
                }
                _ => {}
            }
        }
        let public_key = info.subject_pki.subject_public_key.data.to_vec();
        Some(Self { pem: armor::encode(block.label, &block.der), subject, public_key })
    }

    pub fn belongs_to(&self, key_pem: &str) -> bool {
        key::read(key_pem).is_ok_and(|(key, _)| key.der_bytes() == self.public_key)
    }

    /// Whether some certificate in the text is for this request's key.
    pub fn is_answered_by(&self, pem: &str) -> bool {
        Cert::read_all(pem).is_ok_and(|all| all.iter().any(|cert| cert.has_key(&self.public_key)))
    }

    /// Checks the certificate in `answer`, and returns it with the intermediates that lead from it
    /// to the first CA of `ca_pem`, and on to its root. `answer` may hold them in any order.
    pub fn accept(&self, answer: &str, ca_pem: &str, now: i64) -> Result<String> {
        let (offered, known) = (Cert::read_all(answer)?, Cert::read_all(ca_pem)?);
        let anchor = known.first().ok_or(Error::NoCertificate)?;
        let leaf = offered.iter().find(|cert| cert.has_key(&self.public_key));
        let leaf = leaf.ok_or(Error::Answer("is for another key than the request's".into()))?;
        self.check_leaf(leaf)?;

        let mut chain = vec![leaf];
        while let Some(parent) = known.iter().chain(&offered).find(|ca| {
            chain.last().is_some_and(|child| ca.signed(child))
                && chain.iter().all(|cert| cert.info != ca.info)
        }) {
            constraints::check_ca(parent)?;
            constraints::check_depth(parent, chain.len() - 1)?;
            constraints::check_names(parent, &leaf.info.sans)?;
            chain.push(parent);
        }
        if chain.iter().all(|cert| cert.info != anchor.info) {
            return Err(Error::Answer(format!(
                "is from {:?}, and no chain that came with it leads to {:?} of tls.ca",
                leaf.x509()?.issuer().to_string(),
                anchor.subject
            )));
        }
        chain.iter().try_for_each(|cert| check_dates(cert, now))?;
        let presented = chain.iter().filter(|cert| !cert.signed(cert));
        Ok(presented.map(|cert| cert.info.pem.as_str()).collect())
    }

    fn check_leaf(&self, leaf: &Cert) -> Result<()> {
        let (asked, got) = (&self.subject, &leaf.info);
        let among = |san: &San, all: &[San]| {
            all.iter().any(|other| other.to_string().eq_ignore_ascii_case(&san.to_string()))
        };
        // Many CAs repeat the common name among the others.
        let repeated = [San::Dns(asked.common_name.clone())];
        let lacking = asked.sans.iter().find(|san| !among(san, &got.sans));
        let extra = got.sans.iter().find(|san| !among(san, &asked.sans) && !among(san, &repeated));
        Err(Error::Answer(match (lacking, extra) {
            _ if got.is_ca => "is a CA's, so its holder could issue others".into(),
            _ if got.common_name != asked.common_name => format!(
                "has the common name {:?} in place of {:?}, and etcd takes that for the user",
                got.common_name, asked.common_name
            ),
            (Some(san), _) => format!("lacks the name {san}"),
            (_, Some(san)) => format!("has the name {san}, which was not asked for"),
            _ if !got.client_auth => "is not for client authentication".into(),
            _ if asked.usage == Usage::ServerAndClient && !got.server_auth => {
                "is not for server authentication".into()
            }
            _ => return Ok(()),
        }))
    }
}

fn check_dates(cert: &Cert, now: i64) -> Result<()> {
    let (subject, info) = (cert.subject.clone(), &cert.info);
    match info.is_ca {
        true if info.not_after <= now => Err(Error::CaExpired { subject, at: info.not_after }),
        true if info.not_before > now => Err(Error::CaNotYetValid { subject, at: info.not_before }),
        false if info.not_after <= now => Err(Error::AnswerExpired(info.not_after)),
        false if info.not_before > now.saturating_add(LONGEST_WAIT) => {
            Err(Error::AnswerNotYetValid(info.not_before))
        }
        _ => Ok(()),
    }
}
