//! Plans for hosts that are only assumed. The inventory may be a stranger's, so nothing here
//! connects anywhere, or reads a secret or a file outside the inventory's folder.

use std::path::{Path, PathBuf};

use provision_inventory::{Cluster, SecretRef};
use provision_plan::planners::Operation;
use provision_plan::state::{Authority, Code, Controller, Inputs, Overrides, RunInputs};
use provision_plan::step::Plan;
use provision_sim::assume;

use crate::controller::pem::{authorities, lowest_first};
use crate::{Failure, clock};

/// The plan of `apply` for hosts that have converged to `base`, or are empty.
pub fn plan(base: Option<&Cluster>, cluster: &Cluster) -> Result<Plan, Failure> {
    let now = clock::now();
    let ca = provision_pki::Authority::generate(cluster.name.as_str(), now)?;
    let ca = authorities(ca.cert_pem()).into_iter().next();
    let ca = ca
        .ok_or_else(|| Failure::failed(Code::Pki, "a new CA cannot be read back", "report this"))?;
    let run_inputs = &RunInputs { now, token: clock::random_token()?, ca, ephemeral: false };

    let earlier = base.map(named_authorities).transpose()?.unwrap_or_default();
    let seen = &assume(base, cluster, run_inputs, (&earlier, &named_authorities(cluster)?))?;
    let inputs = Inputs { cluster, seen, overrides: &Overrides::default(), run_inputs };
    Ok(Operation::Apply.plan(inputs)?)
}

fn named_authorities(cluster: &Cluster) -> Result<Controller, Failure> {
    let (tls, mut named) = (&cluster.tls, Controller::default());
    if !tls.enabled {
        return Ok(named);
    }
    if let Some(own) = &tls.ca {
        named.ca = lowest_first(bundle(cluster, "tls.ca", &own.cert)?).into_iter().next();
    }
    for path in &tls.trust {
        named.also_trusted.extend(bundle(cluster, "tls.trust", path)?);
    }
    Ok(named)
}

fn bundle(cluster: &Cluster, key: &str, path: &Path) -> Result<Vec<Authority>, Failure> {
    let shown = path.strip_prefix(&cluster.folder).unwrap_or(path).display();
    let refuse = |cause: &str, hint| Failure::bad_input(format!("{key}: {shown} {cause}"), hint);
    // One answer for missing and forbidden files, so that it tells nothing about the machine.
    let of_bases = cluster.sources.bases.iter().filter_map(|base| base.parent());
    let real = ([cluster.folder.as_path()].into_iter().chain(of_bases))
        .find_map(|folder| provision_files::resolve_visible(folder, path))
        .filter(|real| real.is_file())
        .ok_or_else(|| {
            let hint =
                "an offline plan reads only visible files in that folder; move the file there";
            refuse("is missing, hidden, or outside the inventory's folder", hint)
        })?;
    let certificates_only = "name a PEM file with the certificates of CAs, and no key";
    if keys(cluster).any(|key| key.canonicalize().is_ok_and(|key| key == real)) {
        return Err(refuse("is a key", certificates_only));
    }
    let pem = provision_files::read_text(&real)
        .map_err(|cause| refuse(&format!("cannot be read: {cause}"), certificates_only))?;
    match provision_pki::inspect(&pem).is_ok_and(|all| all.iter().all(|cert| cert.is_ca)) {
        true => Ok(authorities(&pem)),
        false => Err(refuse("does not hold the certificates of CAs", certificates_only)),
    }
}

fn keys(cluster: &Cluster) -> impl Iterator<Item = PathBuf> {
    let own = cluster.tls.ca_key().and_then(SecretRef::file).cloned();
    let ours = ["ca-key.pem", "admin-key.pem"].map(|name| cluster.tls.dir.join(name));
    let logins = cluster.members.iter().filter_map(|member| member.ssh.key.clone());
    own.into_iter().chain(ours).chain(logins)
}
