//! A CA with its key, and the certificates it issues.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use x509_parser::prelude::ParsedExtension;

use crate::certificate::Cert;
use crate::{Error, KeyPem, Result, San, constraints, key};

/// A host whose clock is behind by up to this many seconds still accepts a new certificate.
pub const BACKDATE: i64 = 3600;
/// The start of 2000. A CA outlasts the clock of the machine that made it, which may be fast.
const CA_VALID_FROM: i64 = 946_684_800;
/// Twenty years, with their five leap days.
const CA_LIFETIME: i64 = (20 * 365 + 5) * 86_400;
/// Keeps a subject without a common name from being empty, and a leaf's from being its CA's.
pub(crate) const ORGANIZATION: &str = "etcdctl-provision";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Client,
    ServerAndClient,
}

/// Whom a certificate is for, and what it may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// When empty, the subject has no common name at all.
    pub common_name: String,
    pub sans: Vec<San>,
    pub usage: Usage,
}

#[derive(Clone, Debug)]
pub struct Pair {
    /// The leaf, then any intermediates.
    pub cert: String,
    pub key: KeyPem,
}

pub struct Authority {
    ca: Cert,
    /// The CAs above ours, nearest first, as far as they were supplied.
    parents: Vec<Cert>,
    cert_pem: String,
    key: KeyPair,
    key_pem: KeyPem,
}

impl Authority {
    /// Makes a P-256 CA that lasts 20 years.
    pub fn generate(cluster_name: &str, now: i64) -> Result<Self> {
        let key = KeyPair::generate()?;
        // The tag tells the old CA from the new one during a rotation.
        let tag: Vec<u8> = Sha256::digest(key.der_bytes()).into_iter().take(4).collect();
        let name = format!("{cluster_name} CA {}", hex::encode(tag));
        let mut params = params(&name);
        (params.not_before, params.not_after) =
            (date(CA_VALID_FROM)?, date(now.saturating_add(CA_LIFETIME))?);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
        Self::load(&params.self_signed(&key)?.pem(), &key.serialize_pem())
    }

    /// Reads a CA as cfssl or openssl wrote it. An intermediate's chain may come in any order.
    pub fn load(cert_pem: &str, key_pem: &str) -> Result<Self> {
        let mut rest = Cert::read_all(cert_pem)?;
        let (key, key_pem) = key::read(key_pem)?;
        let Some(own) = rest.iter().position(|cert| cert.belongs_to(&key)) else {
            let first = rest.first().ok_or(Error::NoCertificate)?;
            return Err(Error::KeyMismatch { subject: first.subject.clone() });
        };
        let ca = rest.remove(own);
        constraints::check_ca(&ca)?;

        let mut parents: Vec<Cert> = Vec::new();
        loop {
            let child = parents.last().unwrap_or(&ca);
            rest.retain(|cert| cert.info.fingerprint != child.info.fingerprint);
            let Some(next) = rest.iter().position(|cert| cert.signed(child)) else { break };
            let parent = rest.remove(next);
            constraints::check_ca(&parent)?;
            parents.push(parent);
        }
        if let Some(stray) = rest.pop() {
            return Err(Error::NotInChain { subject: stray.subject });
        }
        let cert_pem = [&ca].into_iter().chain(&parents).map(|c| c.info.pem.as_str()).collect();
        Ok(Self { ca, parents, cert_pem, key, key_pem })
    }

    /// The signing CA, then those above it.
    pub fn cert_pem(&self) -> &str {
        &self.cert_pem
    }

    pub fn key_pem(&self) -> &KeyPem {
        &self.key_pem
    }

    /// The fingerprint of the signing CA.
    pub fn fingerprint(&self) -> String {
        self.ca.info.fingerprint.clone()
    }

    /// Makes a P-256 key and its certificate, and reads the result back to check it.
    /// `valid_for` is cut short where the CA or one above it expires first.
    pub fn issue(&self, subject: &Subject, now: i64, valid_for: Duration) -> Result<Pair> {
        let mut sans = subject.sans.clone();
        sans.sort();
        sans.dedup();
        let mut params = leaf_params(subject)?;
        params.not_after = date(self.expiry(now, valid_for)?)?;
        params.not_before = date(now.saturating_sub(BACKDATE))?;
        params.is_ca = IsCa::ExplicitNoCa;
        self.chain().try_for_each(|ca| constraints::check_names(ca, &sans))?;
        let serves = subject.usage == Usage::ServerAndClient;

        let key = KeyPair::generate()?;
        let leaf = self.sign(params, &key)?;
        let made = &leaf.info;
        let checks = [
            ("issuer or signature", self.ca.signed(&leaf)),
            ("key", leaf.belongs_to(&key)),
            ("names", made.common_name == subject.common_name && made.sans == sans),
            ("usages", made.client_auth && made.server_auth == serves && !made.is_ca),
        ];
        if let Some((what, _)) = checks.iter().find(|(_, holds)| !holds) {
            return Err(Error::Signing(format!("it came out with the wrong {what}")));
        }
        let intermediates = self.chain().filter(|ca| !ca.signed(ca));
        let cert = [&leaf].into_iter().chain(intermediates).map(|c| c.info.pem.as_str()).collect();
        Ok(Pair { cert, key: KeyPem::new(key.serialize_pem()) })
    }

    fn chain(&self) -> impl Iterator<Item = &Cert> {
        [&self.ca].into_iter().chain(&self.parents)
    }

    fn expiry(&self, now: i64, valid_for: Duration) -> Result<i64> {
        let mut expiry = now.saturating_add_unsigned(valid_for.as_secs());
        for ca in self.chain() {
            let subject = ca.subject.clone();
            if ca.info.not_after <= now {
                return Err(Error::CaExpired { subject, at: ca.info.not_after });
            }
            if ca.info.not_before > now.saturating_add(BACKDATE) {
                return Err(Error::CaNotYetValid { subject, at: ca.info.not_before });
            }
            expiry = expiry.min(ca.info.not_after);
        }
        Ok(expiry)
    }

    /// rcgen cannot write a name that repeats an attribute, such as `DC=example, DC=com`, and
    /// etcd rejects a leaf whose issuer differs from the CA's subject by a byte. So rcgen writes a
    /// draft, which is signed again with the CA's own bytes as its issuer.
    fn sign(&self, mut params: CertificateParams, key: &KeyPair) -> Result<Cert> {
        const ISSUER_FIELD: usize = 3;
        let ca = self.ca.x509()?;
        let mut issuer = CertificateParams::default();
        for extension in ca.extensions() {
            if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
                issuer.key_identifier_method = KeyIdMethod::PreSpecified(id.0.to_vec());
                params.use_authority_key_identifier_extension = true;
            }
        }
        let draft = params.signed_by(key, &Issuer::new(issuer, &self.key))?;
        let [draft_body, algorithm, _] = <[_; 3]>::try_from(fields(draft.der())?)
            .map_err(|_| Error::Signing("the draft is not a certificate".to_owned()))?;
        let draft_fields = fields(&draft_body)?;
        let body = yasna::construct_der(|der| {
            der.write_sequence(|der| {
                for (index, field) in draft_fields.iter().enumerate() {
                    let field = if index == ISSUER_FIELD { ca.subject().as_raw() } else { field };
                    der.next().write_der(field);
                }
            });
        });
        let signature = self.key.sign(&body)?;
        let der = yasna::construct_der(|der| {
            der.write_sequence(|der| {
                der.next().write_der(&body);
                der.next().write_der(&algorithm);
                der.next().write_bitvec_bytes(&signature, signature.len() * 8);
            });
        });
        Cert::from_der(der, 1)
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority")
            .field("subject", &self.ca.subject)
            .field("fingerprint", &self.ca.info.fingerprint)
            .finish_non_exhaustive()
    }
}

fn fields(sequence: &[u8]) -> Result<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |der| der.collect_sequence_of(|field| field.read_der()))
        .map_err(|error| Error::Signing(error.to_string()))
}

fn date(at: i64) -> Result<OffsetDateTime> {
    let date = OffsetDateTime::from_unix_timestamp(at).ok();
    date.filter(|date| date.year() >= 1950).ok_or(Error::BadTime(at))
}

/// All but the dates and the basic constraints, which a request cannot hold.
pub(crate) fn leaf_params(subject: &Subject) -> Result<CertificateParams> {
    let mut params = params(&subject.common_name);
    let sans = BTreeSet::from_iter(&subject.sans);
    params.subject_alt_names = sans.into_iter().map(san_type).collect::<Result<_>>()?;
    let serves = subject.usage == Usage::ServerAndClient;
    params.extended_key_usages.extend(serves.then_some(ExtendedKeyUsagePurpose::ServerAuth));
    params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
    Ok(params)
}

fn params(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, ORGANIZATION);
    if !common_name.is_empty() {
        params.distinguished_name.push(DnType::CommonName, common_name);
    }
    params
}

fn san_type(san: &San) -> Result<SanType> {
    let name = match san {
        San::Ip(ip) => return Ok(SanType::IpAddress(*ip)),
        San::Dns(name) => name,
    };
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    if name.len() > 253 || !name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label) {
        return Err(Error::BadDnsName(name.clone()));
    }
    Ok(SanType::DnsName(name.as_str().try_into()?))
}
