//! Reading certificates, and telling who signed them.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use aws_lc_rs::signature::{self, UnparsedPublicKey};
use rcgen::{KeyPair, PublicKeyData};
use sha2::{Digest, Sha256};
use x509_parser::error::X509Error;
use x509_parser::prelude::{GeneralName, SubjectAlternativeName, X509Certificate, X509Name};

use crate::authority::ORGANIZATION;
use crate::{Error, Result, armor};

/// A subject alternative name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum San {
    Ip(IpAddr),
    Dns(String),
}

impl fmt::Display for San {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Dns(name) => name.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertInfo {
    /// The SHA-256 of the DER form, in lower-case hex.
    pub fingerprint: String,
    /// In lower-case hex, without separators.
    pub serial: String,
    /// Empty when the subject has none.
    pub common_name: String,
    /// It has the organization that we write into every subject.
    pub is_ours: bool,
    /// Sorted, without repeats.
    pub sans: Vec<San>,
    pub not_before: i64,
    pub not_after: i64,
    pub is_ca: bool,
    /// Also true of a certificate that does not limit its usage, as is `client_auth`.
    pub server_auth: bool,
    pub client_auth: bool,
    /// This certificate alone, with LF line ends.
    pub pem: String,
}

/// Describes each certificate in the text, in order. There is at least one.
pub fn inspect(pem: &str) -> Result<Vec<CertInfo>> {
    Ok(Cert::read_all(pem)?.into_iter().map(|cert| cert.info).collect())
}

pub fn serial_of(der: Vec<u8>) -> Option<String> {
    Cert::from_der(der, 1).ok().map(|cert| cert.info.serial)
}

/// The fingerprint of the CA in the bundle that signed the leaf, whatever the dates.
///
/// If the bundle lacks that CA, the intermediates after the leaf are followed up to one it has.
pub fn signer(leaf_pem: &str, ca_bundle_pem: &str) -> Option<String> {
    let chain = Cert::read_all(leaf_pem).ok()?;
    let bundle = Cert::read_all(ca_bundle_pem).ok()?;
    let mut cert = chain.first()?;
    for _ in &chain {
        if let Some(ca) = bundle.iter().find(|ca| ca.signed(cert)) {
            return Some(ca.info.fingerprint.clone());
        }
        cert = chain.iter().find(|ca| ca.signed(cert))?;
    }
    None
}

pub(crate) struct Cert {
    line: usize,
    der: Vec<u8>,
    pub subject: String,
    pub info: CertInfo,
}

impl Cert {
    pub fn read_all(pem: &str) -> Result<Vec<Self>> {
        let certs = armor::blocks(pem)?
            .into_iter()
            .filter(|block| block.label == "CERTIFICATE")
            .map(|block| Self::from_der(block.der, block.line))
            .collect::<Result<Vec<_>>>()?;
        if certs.is_empty() { Err(Error::NoCertificate) } else { Ok(certs) }
    }

    pub fn from_der(der: Vec<u8>, line: usize) -> Result<Self> {
        let x509 = parse(&der, line)?;
        let info = describe(&x509, &der).map_err(|_| Error::DamagedCertificate { line })?;
        let subject = x509.subject().to_string();
        Ok(Self { line, der, subject, info })
    }

    pub fn x509(&self) -> Result<X509Certificate<'_>> {
        parse(&self.der, self.line)
    }

    pub fn belongs_to(&self, key: &KeyPair) -> bool {
        self.has_key(key.der_bytes())
    }

    pub fn has_key(&self, public_key: &[u8]) -> bool {
        self.x509().is_ok_and(|x509| *x509.public_key().subject_public_key.data == *public_key)
    }

    /// Go matches names byte for byte, so a good signature alone is not enough.
    pub fn signed(&self, child: &Self) -> bool {
        let (Ok(ca), Ok(child)) = (self.x509(), child.x509()) else { return false };
        self.info.is_ca
            && child.issuer().as_raw() == ca.subject().as_raw()
            && signature_holds(&child, &ca)
    }
}

fn parse(der: &[u8], line: usize) -> Result<X509Certificate<'_>> {
    match x509_parser::parse_x509_certificate(der) {
        Ok(([], x509)) => Ok(x509),
        _ => Err(Error::DamagedCertificate { line }),
    }
}

fn signature_holds(child: &X509Certificate<'_>, ca: &X509Certificate<'_>) -> bool {
    match child.verify_signature(Some(ca.public_key())) {
        Ok(()) => true,
        // x509-parser knows neither P-521 nor ECDSA with SHA-512. cfssl and openssl write both.
        Err(X509Error::SignatureUnsupportedAlgorithm) => [
            &signature::ECDSA_P521_SHA512_ASN1,
            &signature::ECDSA_P521_SHA384_ASN1,
            &signature::ECDSA_P521_SHA256_ASN1,
            &signature::ECDSA_P384_SHA512_ASN1,
            &signature::ECDSA_P256_SHA512_ASN1,
        ]
        .into_iter()
        .any(|algorithm| {
            UnparsedPublicKey::new(algorithm, &ca.public_key().subject_public_key.data)
                .verify(child.tbs_certificate.as_ref(), &child.signature_value.data)
                .is_ok()
        }),
        Err(_) => false,
    }
}

fn describe(x509: &X509Certificate<'_>, der: &[u8]) -> Result<CertInfo, X509Error> {
    let names = x509.subject_alternative_name()?;
    let usage = x509.extended_key_usage()?.map(|usage| usage.value);
    let mut organizations = x509.subject().iter_organization();
    Ok(CertInfo {
        fingerprint: hex::encode(Sha256::digest(der)),
        serial: hex::encode(x509.serial.to_bytes_be()),
        common_name: common_name(x509.subject()),
        is_ours: organizations.any(|name| name.as_str() == Ok(ORGANIZATION)),
        sans: names.map(|names| sans(names.value)).unwrap_or_default(),
        not_before: x509.validity().not_before.timestamp(),
        not_after: x509.validity().not_after.timestamp(),
        is_ca: x509.is_ca(),
        server_auth: usage.is_none_or(|usage| usage.any || usage.server_auth),
        client_auth: usage.is_none_or(|usage| usage.any || usage.client_auth),
        pem: armor::encode("CERTIFICATE", der),
    })
}

/// Of several Go keeps the last, and etcd takes that as the user.
pub(crate) fn common_name(subject: &X509Name<'_>) -> String {
    let last = subject.iter_common_name().last().and_then(|name| name.as_str().ok());
    last.unwrap_or_default().to_owned()
}

pub(crate) fn sans(names: &SubjectAlternativeName<'_>) -> Vec<San> {
    BTreeSet::from_iter(names.general_names.iter().filter_map(san)).into_iter().collect()
}

fn san(name: &GeneralName<'_>) -> Option<San> {
    match *name {
        GeneralName::DNSName(name) => Some(San::Dns(name.to_owned())),
        GeneralName::IPAddress(octets) => <[u8; 4]>::try_from(octets)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
            .ok()
            .map(San::Ip),
        _ => None,
    }
}
