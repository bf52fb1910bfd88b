//! Reads and extends `known_hosts` files. The matcher in russh accepts revoked keys and knows
//! neither patterns nor authorities, so only its parser is used.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use aws_lc_rs::hmac;
use provision_files::Mebibytes;
use russh::keys::{
    Certificate, HashAlg, PublicKey,
    ssh_key::{
        certificate::CertType,
        known_hosts::{Entry, HostPatterns, Marker},
        public::KeyData,
    },
};

/// Room for the keys of a hundred thousand hosts.
pub(crate) const LARGEST_LIST: Mebibytes = Mebibytes(64);

pub(crate) struct Recorded {
    pub key: KeyData,
    pub file: PathBuf,
    pub line: usize,
}

/// What the files say about one name.
#[derive(Default)]
pub(crate) struct Known {
    pub keys: Vec<Recorded>,
    pub authorities: Vec<Recorded>,
    pub revoked: Vec<Recorded>,
}

impl Known {
    /// Lines that do not parse are skipped, as OpenSSH skips them.
    pub fn add(&mut self, name: &str, file: &Path, text: &str) {
        for (index, line) in text.lines().enumerate() {
            let line = line.trim_start();
            // Decoding a key costs far more than matching a name, and these files grow large.
            let hosts = line.split_whitespace().find(|field| !field.starts_with('@'));
            let hosts = hosts.and_then(|hosts| hosts.parse().ok());
            if line.starts_with('#') || !hosts.is_some_and(|hosts| names(&hosts, name)) {
                continue;
            }
            let Ok(entry) = line.parse::<Entry>() else { continue };
            let list = match entry.marker() {
                None => &mut self.keys,
                Some(Marker::CertAuthority) => &mut self.authorities,
                Some(Marker::Revoked) => &mut self.revoked,
            };
            let key = entry.public_key().key_data().clone();
            list.push(Recorded { key, file: file.to_owned(), line: index + 1 });
        }
    }

    pub fn has(&self, key: &KeyData) -> bool {
        self.keys.iter().any(|recorded| recorded.key == *key)
    }

    pub fn revocation(&self, key: &KeyData) -> Option<&Recorded> {
        self.revoked.iter().find(|recorded| recorded.key == *key)
    }

    /// Says why the certificate does not vouch for `host`, if it does not.
    pub fn check_certificate(&self, certificate: &Certificate, host: &str) -> Result<(), String> {
        let signer = certificate.signature_key();
        let principals = certificate.valid_principals();
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if !self.authorities.iter().any(|authority| authority.key == *signer) {
            Err("is signed by an unknown authority".into())
        } else if certificate.cert_type() != CertType::Host {
            Err("is not a host certificate".into())
        } else if !principals.is_empty() && !principals.iter().any(|name| glob(name, host)) {
            Err(format!("is for {principals:?}, not {host}"))
        } else if !certificate.critical_options().is_empty() {
            Err("has critical options".into())
        } else if now >= certificate.valid_before() {
            Err("has expired".into())
        } else if now < certificate.valid_after() {
            Err("is not valid yet, by this machine's clock".into())
        } else {
            certificate
                .validate_at(now, [&signer.fingerprint(HashAlg::Sha256)])
                .map_err(|_| "is badly signed".into())
        }
    }
}

fn names(hosts: &HostPatterns, name: &str) -> bool {
    match hosts {
        HostPatterns::HashedName { salt, hash } => hash_name(salt, name).as_ref() == hash,
        HostPatterns::Patterns(patterns) => {
            let excluded =
                |pattern: &String| pattern.strip_prefix('!').is_some_and(|p| glob(p, name));
            patterns.iter().any(|pattern| glob(pattern, name)) && !patterns.iter().any(excluded)
        }
    }
}

fn hash_name(salt: &[u8], name: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes())
}

/// OpenSSH's patterns have only `*` and `?`; the brackets of `[host]:port` are literal.
fn glob(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    let mut last_star: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, name, last_star) {
            ([b'*', rest @ ..], _, _) => (pattern, last_star) = (rest, Some((rest, name))),
            ([p, ps @ ..], [n, ns @ ..], _) if *p == b'?' || p.eq_ignore_ascii_case(n) => {
                (pattern, name) = (ps, ns);
            }
            ([], [], _) => return true,
            (_, _, Some((ps, [_, ns @ ..]))) => {
                (pattern, name, last_star) = (ps, ns, Some((ps, ns)))
            }
            _ => return false,
        }
    }
}

pub(crate) fn append(file: &Path, name: &str, key: &KeyData, hashed: bool) -> io::Result<()> {
    let hosts = if hashed {
        let mut salt = vec![0; 20];
        aws_lc_rs::rand::fill(&mut salt).map_err(io::Error::other)?;
        let hash = hash_name(&salt, name).as_ref().try_into().map_err(io::Error::other)?;
        HostPatterns::HashedName { salt, hash }.to_string()
    } else {
        name.to_owned()
    };
    let key = PublicKey::from(key.clone()).to_openssh().map_err(io::Error::other)?;
    if let Some(folder) = file.parent() {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let unfinished = provision_files::read(file, LARGEST_LIST)
        .is_ok_and(|text| text.last().is_some_and(|end| *end != b'\n'));
    // One write, so that hosts being recorded side by side cannot mix their lines.
    let line = format!("{}{hosts} {key}\n", if unfinished { "\n" } else { "" });
    fs::OpenOptions::new().create(true).append(true).open(file)?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::certificate::Builder;
    use russh::keys::ssh_key::private::Ed25519Keypair;
    use russh::keys::ssh_key::public::Ed25519PublicKey;

    use super::*;

    fn key(seed: u8) -> KeyData {
        KeyData::Ed25519(Ed25519PublicKey([seed; 32]))
    }

    fn read(name: &str, text: &str) -> Known {
        let text = (1..=2).fold(text.to_owned(), |text, seed| {
            text.replace(&format!("KEY{seed}"), &PublicKey::from(key(seed)).to_openssh().unwrap())
        });
        let mut known = Known::default();
        known.add(name, Path::new("known_hosts"), &text);
        known
    }

    #[test]
    fn a_certificate_outside_its_time_is_refused_for_that() {
        let ca = russh::keys::PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
        let known =
            read("a", &format!("@cert-authority * {}", ca.public_key().to_openssh().unwrap()));
        let check = |from, until| {
            let mut builder = Builder::new([0; 16], key(1), from, until).unwrap();
            builder.cert_type(CertType::Host).unwrap().valid_principal("a").unwrap();
            known.check_certificate(&builder.sign(&ca).unwrap(), "a")
        };
        assert_eq!(check(0, 1 << 35), Ok(()));
        assert_eq!(check(0, 1), Err("has expired".into()));
        assert!(check(1 << 34, 1 << 35).unwrap_err().contains("not valid yet"));
    }

    #[test]
    fn names_match_as_in_openssh() {
        for (name, line, expected) in [
            ("db1", "web,db1 KEY1 a comment", true),
            ("db1", "  DB1\t KEY1\r\n", true),
            ("db10", "db1 KEY1", false),
            ("db1", "#x,db1 KEY1", false),
            ("a.b.example", "*.example KEY1", true),
            ("example", "*.example KEY1", false),
            ("db1", "db? KEY1", true),
            ("db", "db? KEY1", false),
            ("db1", "db*,!db1 KEY1", false),
            ("db1", "!db2 KEY1", false),
            ("[db1]:2222", "[db*]:2222 KEY1", true),
            ("[db1]:2222", "[db1]:222 KEY1", false),
            ("db1", "db1 ssh-rsa broken\ndb1 KEY2\ndb1 KEY1", true),
            ("db1", "@cert-authority db1 KEY1", false),
            ("db1", "@unheard-of db1 KEY1", false),
        ] {
            assert_eq!(read(name, line).has(&key(1)), expected, "{name} in {line:?}");
        }
    }

    #[test]
    fn markers_are_kept_apart_with_their_line() {
        let known = read("db1", "# note\n\n@revoked * KEY1\n@cert-authority db* KEY2\n");
        assert_eq!(known.revocation(&key(1)).unwrap().line, 3);
        assert!(known.revocation(&key(2)).is_none());
        assert_eq!((known.keys.len(), known.authorities.len()), (0, 1));
    }

    #[test]
    fn ssh_keygen_finds_what_we_append() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("known_hosts");
        fs::write(&file, "# no newline at the end").unwrap();
        for (name, hashed) in [("[plain]:2222", false), ("hidden", true)] {
            append(&file, name, &key(1), hashed).unwrap();
            let text = fs::read_to_string(&file).unwrap();
            assert_eq!(text.contains(name), !hashed);
            assert!(read(name, &text).has(&key(1)) && !read("other", &text).has(&key(1)));
            let mut find = std::process::Command::new("ssh-keygen");
            assert!(find.args(["-F", name, "-f"]).arg(&file).output().unwrap().status.success());
        }
    }
}
