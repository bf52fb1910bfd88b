//! The manual's recipe for Vault.

use super::*;
use crate::security::opens;

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn vault_signs_for_a_clusters_whole_life() -> Result<()> {
    let world = World::new(3, 2)?;
    let flags =
        "server -dev -dev-listen-address=127.0.0.1:8200 -dev-root-token-id=lab -dev-no-store-token";
    let _vault =
        Server::start(&mut program(&world, "vault/bin/vault", flags), world.path("vault.log"))?;
    let login = format!(
        "export PATH={}:$PATH VAULT_ADDR=http://127.0.0.1:8200 VAULT_TOKEN=lab",
        fetched("vault/bin").display()
    );
    let vault = |script: &str| shell(&world, &format!("set -e; {login}; {script}"));
    await_output("Vault is up", "sys/", || vault("vault secrets list"))?;
    let manual = include_str!("../../../../docs/reference/security.md");
    let role = manual
        .split("```")
        .find(|block| block.contains("vault write pki/roles/etcd"))
        .unwrap()
        .trim_start_matches("sh");
    for mount in ["pki", "next"] {
        vault(&format!(
            "vault secrets enable -path={mount} -max-lease-ttl=87600h pki
             vault write -field=certificate {mount}/root/generate/internal common_name={mount} ttl=87600h >{mount}.pem
             {}", role.replace("pki/", &format!("{mount}/"))
        )).exits(0);
    }
    let recipe = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ca/vault.sh");
    let ca = |mount: &str| {
        let sign = format!("{login}; exec {recipe} {mount}/sign/etcd");
        json!({"cert": format!("{mount}.pem"), "sign": ["sh", "-c", sign]})
    };

    world.edit(|inventory| inventory["tls"] = json!({"ca": ca("pki")}));
    world.apply("");
    world.set_members(0..3);
    world.apply("");
    world.as_planned("certs renew");
    world.as_planned("certs issue app --empty-cn");
    world.edit(|inventory| inventory["tls"] = json!({"ca": ca("next"), "trust": ["pki.pem"]}));
    world.apply("");
    world.as_planned("certs renew --clients");
    world.edit(|inventory| inventory["tls"]["trust"] = json!([]));
    world.apply("--allow cutoff");
    assert!(opens(&world, "pki/lab/app", 0, 2379) && !opens(&world, "pki/lab/app", 0, 2380));
    world.as_planned("certs revoke app --yes");
    assert!(!opens(&world, "pki/lab/app", 0, 2379));
    world.assert_healthy();
    world.run("doctor").exits(0).never_says("cert-");
    Ok(())
}
