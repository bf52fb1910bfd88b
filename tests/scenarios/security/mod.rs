//! What each certificate and secret opens, and what it does not. `docs/reference/security.md` names
//! these tests.

mod peers;
pub mod revocation;
mod secrets;
mod signers;
mod tickets;

use crate::support::*;

const TLS: &str = "/etc/etcdctl-provision/etcd/tls";

/// Whether the pair at `pair` gets an answer on a port of one host.
pub fn opens(world: &World, pair: &str, host: usize, port: u16) -> bool {
    let script = format!(
        "printf 'GET /version HTTP/1.0\\r\\n\\r\\n' | timeout 20 openssl s_client -quiet -connect {}:{port} \
         -cert {pair}.pem -cert_chain {pair}.pem -key {pair}-key.pem",
        world.host(host).address()
    );
    let run = Run::of(world.lab.command("sh").args(["-c", &script]));
    assert!(run.stderr.contains("depth=0"), "no handshake was begun: {run}");
    run.stdout.contains("etcdserver")
}

/// Copies one of a host's pairs to `NAME.pem` and `NAME-key.pem`, as somebody with its disk could.
fn steal(world: &World, host: usize, role: &str, name: &str) -> Result<()> {
    for end in [".pem", "-key.pem"] {
        world.write(
            &format!("{name}{end}"),
            &world.host(host).sh(&format!("cat {TLS}/{role}{end}"))?,
        );
    }
    Ok(())
}

pub fn shell(world: &World, script: &str) -> Run {
    Run::of(world.lab.command("sh").args(["-ec", script])).exits(0)
}

/// A peer also checks where a call comes from, which would hide what these tests are after.
fn let_peers_call_from_the_hub(world: &World) {
    world.edit(|inventory| inventory["tls"]["sans"] = json!([world.lab.hub_address()]));
}

/// The CA `NAME.pem`, with its key.
pub fn make_ca(world: &World, name: &str) {
    let request = json!({"CN": name, "key": {"algo": "ecdsa", "size": 256}});
    shell(world, &format!("echo '{request}' | cfssl gencert -initca - | cfssljson -bare {name}"));
    let profile =
        json!({"expiry": "48h", "usages": ["digital signature", "server auth", "client auth"]});
    world.write("profiles.json", &json!({"signing": {"default": profile}}).to_string());
}

/// The manual's recipe, with the arguments that have the CA `name` sign.
pub fn cfssl(name: &str) -> Vec<String> {
    let recipe = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ca/cfssl.sh");
    let arguments = format!("-ca {name}.pem -ca-key {name}-key.pem -config profiles.json");
    [recipe].into_iter().chain(arguments.split(' ')).map(Into::into).collect()
}
