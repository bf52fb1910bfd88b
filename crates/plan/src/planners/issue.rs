//! Plans `certs issue`: a client's certificate, and a note of it in the hosts' records.

use crate::safety::PlanContext;
use crate::state::{Client, Inputs};
use crate::step::{Action, ClientCertificate, Plan, Reason, Refusal};

pub fn plan(inputs: Inputs, wanted: ClientCertificate) -> Result<Plan, Refusal> {
    let context = PlanContext::new(inputs)?;
    context.require_settled(|_| false)?;
    let (local, dir) = (&context.seen.controller, context.cluster.tls.dir.display().to_string());
    let signer = context.record.and_then(|record| record.authorities.first());
    let ca = match (&local.ca, &local.key_missing) {
        (None, _) if signer.is_none() => {
            return Err(Refusal::Unsupported {
                message: "there is no CA yet".into(),
                hint: "run `certs init` or `apply`",
            });
        }
        (Some(ca), None) if signer.is_none_or(|signer| signer == ca) => ca,
        (_, missing) => {
            let cause = missing
                .clone()
                .unwrap_or("the CA at hand is not the one that signs for the cluster".into());
            return Err(Refusal::CaKeyMissing { cause, dir });
        }
    };

    let mut builder = context.builder();
    if wanted.common_name == "root" {
        builder.warn("a certificate for root may do anything, also with authentication on");
    }
    let user = &wanted.common_name;
    if context
        .cluster
        .auth
        .as_ref()
        .is_some_and(|auth| !user.is_empty() && !auth.accounts().contains_key(user))
    {
        builder.warn(format!("authentication is on, and the inventory has no user {user}"));
    }
    if context.record.is_some_and(|record| record.clients.contains_key(&wanted.name)) {
        builder.warn(format!(
            "this replaces the files of {}; its earlier certificate stays valid",
            wanted.name
        ));
    }
    let lifetime = i64::try_from(wanted.valid_for.as_secs()).unwrap_or(i64::MAX);
    let not_after = context.run_inputs.now.saturating_add(lifetime).min(ca.not_after);
    let (name, client) =
        (wanted.name.clone(), Client { not_after, signer: ca.fingerprint.clone() });
    builder.alone(
        None,
        Action::IssueClient(wanted),
        Reason::ClientFiles { name: name.clone(), dir },
    );
    builder.amend_records(context.seen, Reason::ExpiryNoted, |record| {
        record.clients.insert(name.clone(), client.clone());
    });
    Ok(builder.plan)
}

/// Whether the files of a client with this name would clash with our own in `tls.dir`.
pub fn is_reserved(name: &str) -> bool {
    let name = name.to_lowercase();
    ["ca", "admin"].contains(&name.as_str())
        || name.ends_with("-key")
        || name.starts_with("retired-")
}
