//! A CA that signs through a program.

use super::*;

fn options_of(world: &World, file: &str) -> String {
    shell(
        world,
        &format!("openssl x509 -in {file} -noout -subject -ext subjectAltName,extendedKeyUsage"),
    )
    .stdout
}

#[test]
fn cfssl_signs_for_a_clusters_whole_life() -> Result<()> {
    let world = World::new(3, 2)?;
    make_ca(&world, "corp");
    make_ca(&world, "next");
    world.write(
        "counted.sh",
        "echo \"$CERT_KIND $CERT_COMMON_NAME $CERT_SECONDS\" >>calls; exec \"$@\"\n",
    );
    let sign = |ca| [vec!["sh".to_owned(), "counted.sh".into()], cfssl(ca)].concat();
    world.edit(|inventory| {
        inventory["tls"] = json!({"ca": {"cert": "corp.pem", "sign": sign("corp")}})
    });
    for command in
        ["validate", "plan", "plan --offline", "plan --out saved", "apply --dry-run", "doctor"]
    {
        world.run(command).exits(0);
    }
    assert!(!world.path("calls").exists());

    // The CA gives two days where two years are asked for, and the next plan is empty all the same.
    world.apply("");
    assert!(std::fs::read_to_string(world.path("calls"))?.contains("peer etcd2 (peer) 63072000\n"));
    world.set_members(0..3);
    world.apply("");
    world.as_planned("certs renew");
    world.as_planned("certs issue app --empty-cn --san app.example.com");
    world.run("doctor").exits(0).never_says("cert-expiring");
    let options = options_of(&world, "pki/lab/app.pem");
    shell(&world, "cp -r pki/lab old");

    world.edit(|inventory| {
        inventory["tls"] =
            json!({"ca": {"cert": "next.pem", "sign": sign("next")}, "trust": ["corp.pem"]})
    });
    world.apply("");
    let with_old_files = || {
        world.bare_etcdctl("--cacert=old/ca.pem --cert=old/app.pem --key=old/app-key.pem --command-timeout=3s endpoint health")
    };
    with_old_files().exits(0);
    world.as_planned("certs renew --clients");
    assert_eq!(options_of(&world, "pki/lab/app.pem"), options);
    world.edit(|inventory| inventory["tls"]["trust"] = json!([]));
    world.run("apply").exits(4).says("--allow cutoff");
    world.apply("--allow cutoff");
    with_old_files().exits(1);

    assert!(opens(&world, "pki/lab/app", 0, 2379));
    world.as_planned("certs revoke app --no-restart --yes");
    assert!(!opens(&world, "pki/lab/app", 0, 2379));
    world.assert_healthy();
    Ok(())
}

#[test]
fn no_host_gets_what_a_program_has_signed_wrongly() -> Result<()> {
    let world = World::new(1, 1)?;
    make_ca(&world, "corp");
    make_ca(&world, "other");
    world.edit(|inventory| {
        inventory["tls"] = json!({"ca": {"cert": "corp.pem", "sign": cfssl("corp")}})
    });
    world.apply("");
    let with = |ca, more: &str| format!("{} {more}", cfssl(ca).join(" "));
    for (script, complaint) in [
        ("echo 'permission denied' >&2; exit 3".to_owned(), "permission denied"),
        ("echo signed".into(), "no PEM certificate"),
        ("yes".into(), "has failed"),
        ("cat pki/lab/admin.pem".into(), "another key"),
        (with("other", ""), "no chain"),
        (with("corp", "-hostname evil.example.com"), "evil.example.com"),
    ] {
        world.edit(|inventory| inventory["tls"]["ca"]["sign"] = json!(["sh", "-c", script]));
        world.untouched_by(|| world.run("certs renew").exits(1).says(complaint));
    }
    world.edit(|inventory| inventory["tls"]["ca"]["sign"] = json!(["./missing.sh"]));
    world.run("certs issue app").exits(1).says("missing.sh cannot be run");

    // A CA that is down holds up no revocation, whether or not this clone has the admin's key.
    world.edit(|inventory| {
        inventory["tls"]["ca"]["sign"] =
            json!(["sh", "-ec", format!("[ ! -e down ]; {}", with("corp", ""))])
    });
    world.apply("");
    world.run("certs issue app").exits(0);
    shell(&world, "touch down; mv pki/lab/admin-key.pem .");
    world.as_planned("certs revoke app --no-restart --yes");
    shell(&world, "mv admin-key.pem pki/lab");
    assert!(opens(&world, "pki/lab/admin", 0, 2379) && !opens(&world, "pki/lab/app", 0, 2379));
    world.run("certs revoke admin --no-restart --yes").exits(1);
    assert!(!opens(&world, "pki/lab/admin", 0, 2379));
    shell(&world, "rm down");
    world.apply("");
    world.assert_healthy();
    Ok(())
}
