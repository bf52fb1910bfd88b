//! An old installation's certificates, and how they let us call its members.

use std::collections::BTreeSet;
use std::time::Duration;

use provision_etcd::Credentials;
use provision_inventory::HostPath;
use provision_plan::state::invocation::path;
use provision_plan::state::{ADMIN, ClientCertificate, Flags, Leaf, PairFiles, Pki, Presented};

use crate::controller::keys::Keys;
use crate::controller::pem::{authorities, leaf};
use crate::controller::signing::to_pki;
use crate::observe::foreign;
use crate::observe::foreign::key_files;
use crate::session::{Facts, Script};
use crate::{Failure, clock};

const PAIR_FLAGS: [&str; 4] = ["cert-file", "key-file", "peer-cert-file", "peer-key-file"];
const TRUST_FLAGS: [&str; 2] = ["trusted-ca-file", "peer-trusted-ca-file"];

pub(super) fn ask(script: &mut Script, flags: &Flags, cwd: &HostPath) {
    let mut folders = BTreeSet::new();
    for (kind, names) in [("emit_file pem", &PAIR_FLAGS[..]), ("emit_file ca", &TRUST_FLAGS)] {
        for file in names.iter().filter_map(|name| path(flags, name, cwd)) {
            script.call(kind, &[&file]);
            folders.extend(file.parent());
        }
    }
    script.call_with("see_authorities", folders);
    foreign::ask_for_kubernetes_cas(script);
}

fn text<'a>(facts: &'a Facts, file: &HostPath) -> &'a str {
    let mut sent = facts.all("pem").chain(facts.all("ca"));
    sent.find(|[path, _]| *path == file.as_str()).map_or("", |[_, text]| text)
}

pub(super) fn interpret(
    facts: &Facts,
    flags: &Flags,
    cwd: &HostPath,
    keys: Option<&Keys>,
) -> Option<Pki> {
    // Ours comes first: a CA that was issued again for the same key has signed the same leaves.
    let local = keys.into_iter().flat_map(|keys| keys.facts.ca.clone());
    let known: Vec<_> =
        local.chain(facts.all("ca").flat_map(|[_, pem]| authorities(pem))).collect();
    let bundle: String = known.iter().map(|ca| ca.pem.as_str()).collect();
    let presented = |prefix: &str| {
        let file = |name| path(flags, &format!("{prefix}{name}"), cwd);
        let files = PairFiles { cert: file("cert-file")?, key: file("key-file")? };
        let leaf = leaf(text(facts, &files.cert), text(facts, &files.key), &bundle);
        Some(Presented { files, leaf })
    };
    let (server, peer) = (presented("")?, presented("peer-")?);
    let signer = server.leaf.as_ref().ok().and_then(|leaf| leaf.signer.as_ref());
    let ca = known.into_iter().find(|ca| Some(&ca.fingerprint) == signer);

    let holds_it = |[_, pem]: &[&str; 2]| ca.iter().any(|ca| authorities(pem).contains(ca));
    let ca_file = facts.all("ca").find(holds_it).map(|[file, _]| file);
    let key_names = ca_file.map(key_files);
    let ca_key_file =
        facts.all("key").find(|[key]| key_names.iter().flatten().any(|name| name == key));

    let signs_for_kubernetes =
        ca.as_ref().is_some_and(|ca| foreign::signs_for_kubernetes(facts, ca));
    let client_trust = path(flags, "trusted-ca-file", cwd);
    Some(Pki {
        client_trust: client_trust.map(|path| authorities(text(facts, &path))).unwrap_or_default(),
        ca_file: ca_file.and_then(|file| file.parse().ok()),
        ca_key_file: ca_key_file.and_then(|[file]| file.parse().ok()),
        server,
        peer,
        ca,
        signs_for_kubernetes,
    })
}

/// What to call the member with, and whether that is root's certificate. With the CA's key it is
/// one made for this run; without, one of the member's own.
pub(super) fn login(
    facts: &Facts,
    pki: &Pki,
    keys: Option<&Keys>,
) -> Result<(Credentials, bool), Failure> {
    let is_trusted = |fingerprint: &String| {
        pki.client_trust.iter().chain(&pki.ca).any(|ca| ca.fingerprint == *fingerprint)
    };
    let signer = keys
        .and_then(|keys| keys.signer.as_ref())
        .filter(|signer| is_trusted(&signer.fingerprint()));
    let (cert_pem, key_pem, is_root) = match signer {
        Some(signer) => {
            let root = to_pki(&ClientCertificate::plain(ADMIN).subject);
            let pair = signer.issue(&root, clock::now(), Duration::from_secs(86_400))?;
            (pair.cert, pair.key.expose().to_owned(), true)
        }
        None => {
            let fits = |leaf: &Leaf| leaf.client_auth && leaf.signer.iter().any(is_trusted);
            let own = if pki.peer.leaf.as_ref().is_ok_and(fits) { &pki.peer } else { &pki.server };
            let is_root = own.leaf.as_ref().is_ok_and(|leaf| leaf.common_name == "root");
            (text(facts, &own.files.cert).into(), text(facts, &own.files.key).into(), is_root)
        }
    };
    let credentials = Credentials {
        trust_pem: pki.ca.iter().map(|ca| ca.pem.as_str()).collect(),
        server_name: server_name(pki.server.leaf.as_ref().ok()),
        cert_pem,
        key_pem,
    };
    Ok((credentials, is_root))
}

/// A name to verify a member by. Ours have `localhost`, and others' need not.
pub(crate) fn server_name(leaf: Option<&Leaf>) -> String {
    let mut names = leaf.into_iter().flat_map(|leaf| &leaf.sans);
    names.next_back().map_or("localhost".to_owned(), |name| name.replace('*', "member"))
}
