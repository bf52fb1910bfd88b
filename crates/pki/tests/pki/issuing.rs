use std::time::Duration;

use provision_pki::{Authority, Error, San, Subject, Usage, inspect, key_matches, signer};

use crate::{DAY, NOW, TEN_DAYS, issue, member};

fn ca() -> Authority {
    Authority::generate("prod", NOW).unwrap()
}

#[test]
fn a_leaf_has_what_was_asked_for() {
    let ca = ca();
    let mut wanted = member();
    wanted.sans.extend([San::Ip("2001:db8::1".parse().unwrap()), San::Dns("*.a.example".into())]);
    wanted.sans.push(wanted.sans[0].clone());
    let pair = ca.issue(&wanted, NOW, TEN_DAYS).unwrap();
    let [leaf] = inspect(&pair.cert).unwrap().try_into().unwrap();
    let names: Vec<_> = leaf.sans.iter().map(San::to_string).collect();
    assert_eq!(names, ["192.0.2.11", "2001:db8::1", "*.a.example", "etcd1.example.com"]);
    assert_eq!(leaf.common_name, "etcd1");
    assert_eq!((leaf.not_before, leaf.not_after), (NOW - 3600, NOW + 10 * DAY));
    assert!(leaf.server_auth && leaf.client_auth && !leaf.is_ca);
    assert!(key_matches(&pair.cert, pair.key.expose()));
    assert!(!key_matches(&pair.cert, ca.key_pem().expose()));
    assert_ne!(
        inspect(&ca.issue(&wanted, NOW, TEN_DAYS).unwrap().cert).unwrap()[0].serial,
        leaf.serial
    );
}

#[test]
fn a_client_may_have_no_name_and_cannot_serve() {
    let wanted = Subject { common_name: String::new(), sans: vec![], usage: Usage::Client };
    let leaf = inspect(&ca().issue(&wanted, NOW, TEN_DAYS).unwrap().cert).unwrap().remove(0);
    assert_eq!((leaf.common_name.as_str(), leaf.server_auth, leaf.client_auth), ("", false, true));
}

#[test]
fn nothing_outlives_the_ca() {
    let ca = ca();
    let end = inspect(ca.cert_pem()).unwrap()[0].not_after;
    assert_eq!((end - NOW) / (365 * DAY), 20);
    let pair = ca.issue(&member(), NOW, Duration::MAX).unwrap();
    assert_eq!(inspect(&pair.cert).unwrap()[0].not_after, end);
    let expired = issue(&ca, end).unwrap_err().to_string();
    assert!(expired.ends_with("expired on 2047-01-15 at 08:00 UTC"), "{expired}");
    assert!(issue(&ca, NOW - 365 * DAY).is_ok(), "the clock that made it was a year fast");
    assert!(matches!(issue(&ca, 0), Err(Error::CaNotYetValid { .. })));
    assert!(matches!(Authority::generate("prod", i64::MAX), Err(Error::BadTime(_))));
}

#[test]
fn a_name_that_is_no_dns_name_is_refused() {
    let ca = ca();
    for name in ["", "a b", "a..b", "bücher.example", "a.*.b", "*"] {
        let wanted = Subject { sans: vec![San::Dns(name.to_owned())], ..member() };
        assert!(matches!(ca.issue(&wanted, NOW, TEN_DAYS), Err(Error::BadDnsName(_))), "{name}");
    }
}

#[test]
fn the_signer_is_found_in_a_bundle() {
    let (old, new) = (ca(), ca());
    let leaf = issue(&new, NOW).unwrap().cert;
    assert_eq!(signer(&leaf, &[old.cert_pem(), new.cert_pem()].concat()), Some(new.fingerprint()));
    assert_eq!(signer(&leaf, old.cert_pem()), None);
    assert_eq!(signer(&leaf, &leaf), None);
}

#[test]
fn harmless_differences_in_pem_are_normalised() {
    let clean = ca().cert_pem().to_owned();
    for text in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("subject=prod\n{clean}\nthe end"),
        clean.replace('\n', " \n"),
        clean.trim_end().to_owned(),
    ] {
        assert_eq!(inspect(&text).unwrap()[0].pem, clean);
    }
}

#[test]
fn pem_that_go_would_skip_is_refused() {
    let clean = ca().cert_pem().to_owned();
    let without = |skipped| -> String {
        clean.split_inclusive('\n').enumerate().filter(|l| l.0 != skipped).map(|l| l.1).collect()
    };
    for text in [
        String::new(),
        format!("Welcome!{clean}"),
        format!("  {clean}"),
        format!("{}{clean}", clean.trim_end()),
        format!("{clean}{}", &clean[..200]),
        format!("{clean}{}", without(0)),
        without(2),
        clean.replace('\n', " "),
        clean.replace("\n-----END", "-----END"),
        clean.replace("END CERTIFICATE", "END KEY"),
        clean.replacen("MII", "M?I", 1),
    ] {
        assert!(inspect(&text).is_err(), "{text}");
    }
}

#[test]
fn debug_output_holds_no_key() {
    let ca = ca();
    let pair = issue(&ca, NOW).unwrap();
    let shown = format!("{ca:?} {pair:?}");
    for key in [ca.key_pem(), &pair.key] {
        assert!(key.expose().lines().take(3).all(|line| !shown.contains(line)), "{shown}");
    }
}
