//! The list of revoked serial numbers, in the form that etcd reads.
//!
//! etcd compares serial numbers alone, and looks at neither the issuer, the dates nor the
//! signature. So the list is not signed, and revoking takes no CA's key. It is DER, which every
//! version reads.

use std::collections::BTreeSet;

use x509_parser::parse_x509_crl;
use yasna::models::ObjectIdentifier;
use yasna::tags::TAG_UTCTIME;
use yasna::{DERWriter, construct_der};

const ECDSA_WITH_SHA256: [u64; 7] = [1, 2, 840, 10045, 4, 3, 2];
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

/// `serials` are in hex, as [`CertInfo`](crate::CertInfo) has them.
pub fn revocation_list(serials: &BTreeSet<String>) -> Vec<u8> {
    let oid = |der: DERWriter, arcs: &[u64]| der.write_oid(&ObjectIdentifier::from_slice(arcs));
    let algorithm = |der: DERWriter| der.write_sequence(|der| oid(der.next(), &ECDSA_WITH_SHA256));
    let time = |der: DERWriter| {
        der.write_tagged_implicit(TAG_UTCTIME, |der| der.write_bytes(b"000101000000Z"));
    };
    let issuer = |der: DERWriter| {
        der.write_sequence(|der| {
            der.next().write_set(|der| {
                der.next().write_sequence(|der| {
                    oid(der.next(), &COMMON_NAME);
                    der.next().write_utf8_string("etcdctl-provision");
                });
            });
        });
    };
    let entries = |der: DERWriter| {
        der.write_sequence(|der| {
            for serial in serials.iter().flat_map(hex::decode) {
                der.next().write_sequence(|der| {
                    der.next().write_bigint_bytes(&serial, true);
                    time(der.next());
                });
            }
        });
    };
    construct_der(|der| {
        der.write_sequence(|der| {
            der.next().write_sequence(|der| {
                der.next().write_u8(1);
                algorithm(der.next());
                issuer(der.next());
                time(der.next());
                if !serials.is_empty() {
                    entries(der.next());
                }
            });
            algorithm(der.next());
            der.next().write_bitvec_bytes(&[0], 8);
        });
    })
}

/// `None` if these bytes are no list.
pub fn revoked_serials(der: &[u8]) -> Option<BTreeSet<String>> {
    let ([], list) = parse_x509_crl(der).ok()? else { return None };
    let entries = list.iter_revoked_certificates();
    Some(entries.map(|entry| hex::encode(entry.serial().to_bytes_be())).collect())
}
