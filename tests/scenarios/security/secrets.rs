//! Secrets in playbooks.

use super::*;

const PLAYBOOK: &str = r#"
tasks:
  - id: token
    restarts: true
    file: {path: /etc/agent.token, content: {file: secrets/token}, group: etcd, mode: "0640"}
    needs: [user]
  - id: enrol
    command:
      env: {PASSWORD: {env: AGENT_PASSWORD}}
      run: |
        printf %s "$PASSWORD" | wc -c >>/var/enrolments
        cat /proc/[0-9]*/cmdline >>/var/arguments 2>/dev/null || true
        [ ! -e /var/closed ] || { echo "cannot log in with $PASSWORD or $(cat /var/closed)" >&2; exit 1; }
"#;

#[test]
fn a_playbooks_secret_reaches_its_file_or_command_and_nothing_else() -> Result<()> {
    let world = World::new(1, 1)?;
    world.write("site.yaml", PLAYBOOK);
    world.edit(|inventory| inventory["playbooks"] = json!(["site.yaml"]));
    let said = std::cell::RefCell::new(String::new());
    let with = |password: &str, arguments: &str| {
        let run = Run::of(world.command(arguments).env("AGENT_PASSWORD", password));
        *said.borrow_mut() += &run.to_string();
        run
    };
    let (first, second) = ("it's a $wordfish", "swordfish-2");

    for command in ["validate", "plan --offline", "plan --out first.plan"] {
        world.run(command).exits(0);
    }
    world.write("secrets/token", "tuna-one\n");
    world.untouched_by(|| world.run("apply").exits(2).says("AGENT_PASSWORD"));
    with(first, "apply --plan first.plan").exits(0);
    assert_eq!(
        world.host(0).sh("cat /etc/agent.token; stat -c %a /etc/agent.token")?,
        "tuna-one\n640\n"
    );
    with(first, "plan --check").exits(0).never_says("unchecked");
    world
        .run("plan --check")
        .exits(0)
        .says("the secret of the task enrol is unchecked, as the environment variable");

    let pid = world.pids([0]);
    world.host(0).sh("ln -s /etc/agent.token /var/closed")?;
    // This run does not write the token.
    with(second, "apply").exits(1).says("with <secret> or <secret>");
    world.host(0).sh("rm /var/closed; touch /var/closed")?;
    world.write("secrets/token", "tuna-two\n");
    with(second, "apply --allow downtime").exits(1).says("cannot log in with <secret>");
    world.host(0).sh("rm /var/closed")?;
    with(second, "plan --out second.plan --format markdown").exits(0);
    with(second, "apply --plan second.plan --format json").exits(0);
    assert_eq!(
        world.host(0).sh("cat /etc/agent.token /var/enrolments")?,
        "tuna-two\n16\n11\n11\n11\n"
    );
    assert_ne!(world.pids([0]), pid);
    with(second, "doctor --bundle bundle.json").exits(0);

    world.write("said", &said.borrow());
    let sum = |text: &str| hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text));
    let sums =
        [first, second, "tuna-one\n", "tuna-two\n"].map(|secret| format!("-e {}", sum(secret)));
    let search = format!("grep -rlaF -e wordfish -e tuna- {}", sums.join(" "));
    let found = Run::of(
        world.lab.command("sh").args(["-c", &format!("{search} ~/.local said *.plan bundle.json")]),
    );
    assert_eq!(found.exits(1).stdout, "");
    let on_host = world
        .host(0)
        .try_sh(&format!("{search} /etc /run/log /var/log /var/arguments /root /home /tmp"))?;
    assert_eq!(String::from_utf8(on_host.stdout)?, "/etc/agent.token\n");

    world.run("reset --yes --no-backup").exits(0);
    assert!(!world.host(0).exists("/etc/agent.token")?);
    Ok(())
}
