//! What comes back from a CA that the real openssl runs, and the list that it reads as revoked.

use std::collections::BTreeSet;

use provision_pki::{Csr, inspect, revocation_list, revoked_serials};

use crate::own_ca::{IS_CA, Openssl, P256, now};
use crate::{DAY, member};

const NAMES: &str = "subjectAltName=DNS:etcd1.example.com,IP:192.0.2.11";
const BOTH: &str = "extendedKeyUsage=serverAuth,clientAuth";

fn sign(openssl: &Openssl, csr: &Csr, ca: &str, extensions: &[&str], options: &str) -> String {
    openssl.write("asked.csr", &csr.pem);
    openssl.write("extensions", extensions.join("\n"));
    openssl.run(&format!(
        "x509 -req -in asked.csr -CA {ca}.pem -CAkey {ca}.key -days 3 -extfile extensions {options}"
    ))
}

#[test]
fn an_answer_is_taken_only_if_it_is_what_was_asked_for() {
    let openssl = Openssl::new();
    let (root, _) = openssl.make("root", P256, &format!("-subj /CN=root {IS_CA}"));
    openssl.make("other", P256, &format!("-subj /CN=root {IS_CA}"));
    let (csr, key) = Csr::generate(&member()).unwrap();
    assert!(csr.belongs_to(key.expose()));
    assert_eq!(BTreeSet::from_iter(&csr.subject.sans), BTreeSet::from_iter(&member().sans));

    let right = sign(&openssl, &csr, "root", &[NAMES, BOTH], "");
    assert_eq!(
        csr.accept(&format!("Subject: etcd1\r\n{root}{right}"), &root, now()).unwrap(),
        right
    );
    let with_its_name = sign(&openssl, &csr, "root", &[&format!("{NAMES},DNS:etcd1")], "");
    assert!(csr.accept(&with_its_name, &root, now()).is_ok());

    let refusal = |answer: &str, at| csr.accept(answer, &root, at).unwrap_err().to_string();
    let stranger = sign(&openssl, &Csr::generate(&member()).unwrap().0, "root", &[NAMES, BOTH], "");
    assert!(refusal(&stranger, now()).contains("another key"));
    assert!(refusal(&right, now() + 4 * DAY).contains("expired"));
    assert!(refusal(&right, now() - DAY).contains("not valid before"));
    for (ca, extensions, options, fault) in [
        ("other", &[NAMES, BOTH][..], "", "no chain"),
        ("root", &["subjectAltName=DNS:etcd1.example.com", BOTH], "", "lacks the name 192.0.2.11"),
        (
            "root",
            &[&format!("{NAMES},DNS:*.example.com"), BOTH],
            "",
            "*.example.com, which was not",
        ),
        ("root", &[NAMES, "extendedKeyUsage=serverAuth"], "", "not for client"),
        ("root", &[NAMES, "extendedKeyUsage=clientAuth"], "", "not for server"),
        ("root", &[NAMES, "basicConstraints=CA:TRUE"], "", "is a CA's"),
        ("root", &[NAMES, BOTH], "-subj /CN=root", "common name \"root\" in place of \"etcd1\""),
    ] {
        let refused = refusal(&sign(&openssl, &csr, ca, extensions, options), now());
        assert!(refused.contains(fault), "{refused}");
    }
}

#[test]
fn intermediates_come_from_the_answer_or_the_cas_file_and_within_their_limits() {
    let openssl = Openssl::new();
    let (csr, _) = Csr::generate(&member()).unwrap();
    for (limit, is_allowed) in [("", true), (",pathlen:0", false)] {
        let (root, _) = openssl.make("root", P256, &format!("-subj /CN=root {IS_CA}{limit}"));
        let (sub, _) = openssl.make(
            "sub",
            P256,
            &format!("-subj /CN=sub {IS_CA} -CA root.pem -CAkey root.key"),
        );
        let leaf = sign(&openssl, &csr, "sub", &[NAMES, BOTH], "");
        assert!(csr.accept(&leaf, &root, now()).is_err());
        for (answer, file) in
            [(format!("{sub}{leaf}"), root.clone()), (leaf.clone(), format!("{sub}{root}"))]
        {
            assert_eq!(
                csr.accept(&answer, &file, now()).ok(),
                is_allowed.then(|| format!("{leaf}{sub}"))
            );
        }
    }
}

#[test]
fn openssl_reads_the_list_of_revoked_serials() {
    let openssl = Openssl::new();
    let (cert, _) =
        openssl.make("root", P256, "-subj /CN=root -set_serial 0xff00000000000000000001");
    let serials = BTreeSet::from([inspect(&cert).unwrap().remove(0).serial, "01".into()]);
    for (serials, entries) in [(BTreeSet::new(), 0), (serials, 2)] {
        let list = revocation_list(&serials);
        openssl.write("list", &list);
        let shown = openssl.run("crl -inform der -in list -noout -text");
        assert_eq!(shown.matches("Serial Number").count(), entries, "{shown}");
        assert!(entries == 0 || shown.contains("Serial Number: FF00000000000000000001"), "{shown}");
        assert_eq!(revoked_serials(&list), Some(serials));
        assert_eq!(revoked_serials(&list[..list.len() - 1]), None);
    }
}
