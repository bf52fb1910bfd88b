//! A release's archive: the binary for one target, with its manual and completions.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::demo::PRODUCT;
use crate::run::{cargo, run, workspace};

/// Builds, tries and packs the binary, which has to run on this machine. `built` is cargo's target folder.
pub fn pack(built: &Path, target: &str) -> Result<()> {
    let is_musl = target.ends_with("-musl");
    let mut build = cargo();
    build.args(["build", "--locked", "--release", "--package", PRODUCT, "--target", target]);
    let compiler = format!("CC_{}", target.replace('-', "_"));
    if is_musl && std::env::var_os(&compiler).is_none() {
        build.env(compiler, "musl-gcc");
    }
    run(&mut build).with_context(|| {
        format!("the build needs `rustup target add {target}`, and for musl the package musl-tools")
    })?;
    let binary = built.join(target).join("release").join(PRODUCT);
    if is_musl {
        let headers = Command::new("readelf").arg("--program-headers").arg(&binary).output()?;
        let is_static =
            headers.status.success() && !String::from_utf8(headers.stdout)?.contains("INTERP");
        ensure!(is_static, "{} is not statically linked", binary.display());
    }

    let name = format!("{PRODUCT}-v{}-{target}", env!("CARGO_PKG_VERSION"));
    let (dist, trial) = (built.join("dist"), tempfile::tempdir()?);
    let folder = dist.join(&name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(folder.join("completions"))?;
    run(Command::new("cp")
        .current_dir(workspace())
        .arg("-R")
        .arg(&binary)
        .args(["LICENSE", "README.md", "docs"])
        .arg(&folder))?;
    // Away from the checkout, so that nothing but the binary can supply its playbooks.
    let product = || {
        let mut product = Command::new(folder.join(PRODUCT));
        product.current_dir(&trial);
        product
    };
    for arguments in ["init", "validate", "certs init"] {
        run(product().args(arguments.split(' ')))?;
    }
    run(product().arg("man").arg(folder.join("man1")))?;
    for (shell, file) in [
        ("bash", format!("{PRODUCT}.bash")),
        ("fish", format!("{PRODUCT}.fish")),
        ("zsh", format!("_{PRODUCT}")),
    ] {
        let script = File::create(folder.join("completions").join(file))?;
        run(product().args(["completions", shell]).stdout(script))?;
    }
    let archive = dist.join(format!("{name}.tar.gz"));
    run(Command::new("tar").current_dir(&dist).arg("-czf").arg(&archive).arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}
