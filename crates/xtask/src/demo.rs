//! From three bare hosts to a cluster that holds a key.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use provision_lab::{Lab, Release};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::run::run;

pub const PRODUCT: &str = "etcdctl-provision";

const COMMANDS: [&str; 6] = [
    "etcdctl-provision plan",
    "etcdctl-provision apply",
    "etcdctl put greeting hello",
    "etcdctl get greeting",
    "etcdctl-provision apply",
    "etcdctl-provision status",
];

/// Runs the demo with the product in the folder `binaries`.
pub fn show(binaries: &Path, keep: bool) -> Result<()> {
    let release = Release::v3_5()?;
    println!("Booting three hosts.");
    let lab = Lab::boot(3)?;
    let inventory = inventory(&lab, &release)?;
    fs::write(lab.dir().join("cluster.yaml"), &inventory)?;
    let enter = lab.home().join("enter");
    fs::write(&enter, enter_script(&lab, &release, binaries)?)?;

    print!("\n$ cat cluster.yaml\n{inventory}");
    let outcome = COMMANDS.iter().try_for_each(|line| {
        println!("\n$ {line}");
        run(lab.command("sh").arg(&enter).args(line.split(' ')))
            .with_context(|| format!("`{line}` failed"))
    });

    // After a failure the hosts are all the more worth a look.
    if keep {
        println!("\nThe hosts are up. In another terminal, open a shell beside them:\n");
        println!("    sudo sh {} bash --norc\n", quote(&enter)?);
        println!("There the commands above work as shown, and this logs in to a host:\n");
        println!(
            "    ssh -i {} -o UserKnownHostsFile={} ops@{}\n",
            quote(lab.key())?,
            quote(lab.known_hosts())?,
            lab.host(0).address()
        );
        wait_for_user()?;
    }
    drop(lab);
    println!("\nThe hosts are gone.");
    outcome
}

/// Hands over three bare hosts and a shell, in which the commands of `docs/tutorial.md` work.
pub fn hand_over(binaries: &Path) -> Result<()> {
    let release = Release::v3_5()?;
    println!("Booting three hosts.");
    let lab = Lab::boot(3)?;
    let path = lab.furnish(&binaries.join(PRODUCT), &release)?;
    let addresses: Vec<_> = lab.hosts().iter().map(|host| host.address().to_string()).collect();
    println!("The hosts are {}.", addresses.join(", "));
    println!("The folder etcd-release holds etcd {}.", release.version);
    println!("This shell is root's, on your own machine. `exit` removes the hosts.");

    let mut shell = lab.command("bash");
    shell.arg("--norc").env("PATH", path).env("PS1", "demo$ ");
    shell.envs(std::env::var_os("TERM").map(|term| ("TERM", term)));
    // A shell ends with the status of the user's last command, which is no failure of ours.
    shell.status().context("cannot run bash")?;
    drop(lab);
    println!("The hosts are gone.");
    Ok(())
}

fn inventory(lab: &Lab, release: &Release) -> Result<String> {
    // A JSON string is a YAML one too, whatever the path holds.
    let text = |path: &Path| serde_json::to_string(path);
    let mut lines = vec![
        "name: demo".to_owned(),
        "etcd:".to_owned(),
        format!("  version: {}", release.version),
        format!("  source: {}", text(&release.dir)?),
        "ssh:".to_owned(),
        "  user: ops".to_owned(),
        format!("  key: {}", text(lab.key())?),
        format!("  known_hosts: {}", text(lab.known_hosts())?),
        "members:".to_owned(),
    ];
    for (number, host) in (1..).zip(lab.hosts()) {
        lines.push(format!("  - {{name: etcd{number}, address: {}}}", host.address()));
    }
    Ok(lines.join("\n") + "\n")
}

/// A script that runs its arguments on the lab's network, with the product and etcdctl at hand.
fn enter_script(lab: &Lab, release: &Release, binaries: &Path) -> Result<String> {
    let env = lab.command("env");
    let words = std::iter::once(env.get_program()).chain(env.get_args());
    let env = words.map(quote).collect::<Result<Vec<_>>>()?.join(" ");
    let endpoints: Vec<_> =
        lab.hosts().iter().map(|host| format!("https://{}:2379", host.address())).collect();
    Ok(format!(
        r#"cd {dir} || exit
export HOME={home} PATH={binaries}:{etcd}:"$PATH" ETCDCTL_ENDPOINTS={endpoints}
export TERM={term} ETCDCTL_CACERT="$PWD/pki/demo/ca.pem"
export ETCDCTL_CERT="$PWD/pki/demo/admin.pem" ETCDCTL_KEY="$PWD/pki/demo/admin-key.pem"
exec {env} "$@"
"#,
        dir = quote(lab.dir())?,
        home = quote(lab.home())?,
        term = quote(std::env::var_os("TERM").unwrap_or("dumb".into()))?,
        binaries = quote(binaries)?,
        etcd = quote(&release.dir)?,
        endpoints = endpoints.join(","),
    ))
}

fn quote(word: impl AsRef<Path>) -> Result<String> {
    Ok(shlex::try_quote(&word.as_ref().to_string_lossy())?.into_owned())
}

fn wait_for_user() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let handle = signals.handle();
    println!("Press Enter or Ctrl-C to remove the hosts.");
    std::thread::spawn(move || {
        // Without any input, as in the background, only a signal ends the wait.
        if std::io::stdin().read_line(&mut String::new()).is_ok_and(|length| length > 0) {
            handle.close();
        }
    });
    signals.forever().next();
    Ok(())
}
