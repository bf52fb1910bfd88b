//! CAs made by the real openssl, which also judges what they sign.

use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use provision_pki::{Authority, Error, San, Subject, inspect, signer};
use tempfile::TempDir;

use crate::{TEN_DAYS, issue, member};

pub const P256: &str = "ecparam -genkey -name prime256v1";
pub const IS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";

pub struct Openssl(TempDir);

impl Openssl {
    pub fn new() -> Self {
        let openssl = Self(TempDir::new().unwrap());
        openssl.write("config", "[req]\ndistinguished_name=dn\n[dn]\n");
        openssl
    }

    pub fn run(&self, args: &str) -> String {
        let mut command = Command::new("openssl");
        let output = command.args(args.split_whitespace()).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    /// Makes `NAME.pem` and `NAME.key`, and returns them in that order.
    pub fn make(&self, name: &str, keygen: &str, options: &str) -> (String, String) {
        let key = self.run(keygen);
        self.write(&format!("{name}.key"), &key);
        let cert =
            self.run(&format!("req -config config -x509 -days 30 -key {name}.key {options}"));
        self.write(&format!("{name}.pem"), &cert);
        (cert, key)
    }

    fn verify(&self, chain: &str) {
        self.write("leaf.pem", chain);
        for purpose in ["sslserver", "sslclient"] {
            self.run(&format!(
                "verify -purpose {purpose} -verify_ip 192.0.2.11 -CAfile root.pem \
                 -untrusted leaf.pem leaf.pem"
            ));
        }
    }
}

pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs().try_into().unwrap()
}

#[test]
fn every_kind_of_key_and_name_signs_a_leaf_that_openssl_accepts() {
    for (keygen, label, subject) in [
        ("genrsa -traditional 2048", "RSA PRIVATE KEY", "/CN=etcd1"),
        ("genrsa 2048", "BEGIN PRIVATE KEY", "/DC=com/DC=example/OU=a/OU=b/CN=ca"),
        (P256, "EC PARAMETERS", "/O=example+CN=ca -multivalue-rdn"),
        ("ecparam -genkey -noout -name secp384r1", "EC PRIVATE KEY", "/CN=ca -sha512"),
        ("ecparam -genkey -noout -name secp521r1", "EC PRIVATE KEY", "/CN=ca"),
        ("genpkey -algorithm ed25519", "BEGIN PRIVATE KEY", "/CN=ca"),
    ] {
        let openssl = Openssl::new();
        let (cert, key) = openssl.make("root", keygen, &format!("{IS_CA} -subj {subject}"));
        assert!(key.contains(label), "{keygen}");
        let ca = Authority::load(&cert, &key.replace('\n', "\r\n")).unwrap();
        let pair = issue(&ca, now()).unwrap();
        openssl.verify(&pair.cert);
        assert_eq!(inspect(&pair.cert).unwrap().len(), 1, "{keygen}");
        assert_eq!(signer(&pair.cert, &cert), Some(ca.fingerprint()));
    }
}

#[test]
fn openssl_agrees_about_a_ca_of_ours() {
    let openssl = Openssl::new();
    let ca = Authority::generate("prod", now()).unwrap();
    openssl.write("root.pem", ca.cert_pem());
    openssl.verify(&issue(&ca, now()).unwrap().cert);
    let shown = openssl.run("x509 -in root.pem -noout -fingerprint -sha256 -serial");
    let shown = shown.replace(':', "").to_lowercase();
    let serial = inspect(ca.cert_pem()).unwrap().remove(0).serial;
    assert_eq!(shown, format!("sha256 fingerprint={}\nserial={serial}\n", ca.fingerprint()));
}

#[test]
fn an_intermediate_travels_with_its_leaves() {
    let openssl = Openssl::new();
    let (root, _) = openssl.make("root", P256, &format!("{IS_CA} -subj /CN=root"));
    let signed = format!("{IS_CA} -subj /CN=middle -CA root.pem -CAkey root.key");
    let (middle, key) = openssl.make("middle", P256, &signed);
    for file in [format!("{middle}{root}"), format!("{root}{middle}{root}{key}")] {
        let ca = Authority::load(&file, &key).unwrap();
        assert_eq!(ca.cert_pem(), format!("{middle}{root}"));
        let chain = issue(&ca, now()).unwrap().cert;
        assert!(chain.ends_with(&middle));
        openssl.verify(&chain);
        assert_eq!(signer(&chain, &file), Some(ca.fingerprint()));
        assert_eq!(signer(&chain, &root), Some(inspect(&root).unwrap().remove(0).fingerprint));
    }
    let (namesake, _) = openssl.make("other", P256, &format!("{IS_CA} -subj /CN=root"));
    let mixed = Authority::load(&format!("{middle}{namesake}"), &key);
    assert!(matches!(mixed, Err(Error::NotInChain { .. })));
}

#[test]
fn what_cannot_be_a_ca_is_refused_with_the_reason() {
    let openssl = Openssl::new();
    let refusal = |cert: &str, key: &str| Authority::load(cert, key).unwrap_err().to_string();
    let (cert, key) = openssl.make("root", P256, &format!("{IS_CA} -subj /CN=ca"));
    let other = openssl.run(P256);
    assert_eq!(refusal(&cert, &other), "the private key does not match the certificate \"CN=ca\"");
    assert_eq!(refusal(&key, &cert), "no PEM certificate was found");
    assert_eq!(refusal(&cert, &cert), "no PEM private key was found");
    assert_eq!(refusal(&cert, &format!("{key}{other}")), "there is more than one private key");
    assert!(refusal(&cert, &openssl.run("genrsa 1024")).contains("unsupported"));
    for tool in ["ec", "pkey"] {
        let locked = openssl.run(&format!("{tool} -in root.key -aes256 -passout pass:secret"));
        assert_eq!(refusal(&cert, &locked), "the private key is encrypted");
    }
    for (options, reason) in [
        ("-addext basicConstraints=CA:FALSE".to_owned(), "is not a CA: it lacks"),
        (format!("{IS_CA} -addext keyUsage=digitalSignature"), "lacks keyCertSign"),
        (format!("{IS_CA} -addext extendedKeyUsage=serverAuth"), "for client authentication"),
    ] {
        let (cert, key) = openssl.make("bad", P256, &format!("{options} -subj /CN=ca"));
        assert!(refusal(&cert, &key).contains(reason), "{options}");
    }
}

#[test]
fn name_constraints_are_checked_before_signing() {
    let openssl = Openssl::new();
    let limits = "permitted;DNS:example.com,permitted;IP:192.0.2.0/255.255.255.0,\
                  excluded;DNS:secret.example.com";
    let options = format!("{IS_CA} -subj /CN=ca -addext nameConstraints={limits}");
    let (cert, key) = openssl.make("root", P256, &options);
    let ca = Authority::load(&cert, &key).unwrap();
    openssl.verify(&issue(&ca, now()).unwrap().cert);
    for san in [
        San::Dns("notexample.com".into()),
        San::Dns("a.secret.example.com".into()),
        San::Ip([127, 0, 0, 1].into()),
    ] {
        let refused = ca.issue(&Subject { sans: vec![san.clone()], ..member() }, now(), TEN_DAYS);
        assert!(matches!(refused, Err(Error::NameForbidden { .. })), "{san}");
    }
}
