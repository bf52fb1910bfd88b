//! Plans `certs issue` and `certs renew --clients`: clients' certificates, and their entries in
//! the ledger.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::resources::revocation;
use crate::safety::PlanContext;
use crate::state::{ADMIN, ClientCertificate, Inputs, Ledger, Standing, list};
use crate::step::{Action, Builder, Plan, Reason, Refusal};

/// What `certs issue` was told. What it was not told stays as in the last certificate of that name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClientOptions {
    pub name: String,
    pub sans: BTreeSet<String>,
    pub server: bool,
    pub empty_cn: bool,
    pub valid_for: Option<Duration>,
    /// The last certificate does not count.
    pub fresh: bool,
}

pub fn issue(inputs: Inputs, options: &ClientOptions) -> Result<Plan, Refusal> {
    let context = &PlanContext::new(inputs)?;
    let (mut builder, name) = (context.builder(), &options.name);
    let ledger = ledger(context, |client| client == name);
    let clients = ledger.clients();
    let earlier = clients.get(name.as_str());
    let is_recorded = context.record.is_some_and(|record| record.clients.contains_key(name));
    if earlier.is_none() && is_recorded && !options.fresh {
        builder.warn(format!(
            "the options of the last certificate of {name} are not known, as {name}.pem is not here"
        ));
    }
    if earlier.map_or(is_recorded, |(_, issued)| issued.standing == Standing::Valid) {
        builder.warn(format!(
            "this replaces the files of {name}; its earlier certificate stays valid"
        ));
    }

    let kept = earlier.filter(|_| !options.fresh).map(|(client, _)| (*client).clone());
    let mut wanted = kept.unwrap_or_else(|| ClientCertificate::plain(name));
    wanted.valid_for = options.valid_for.or(wanted.valid_for);
    wanted.subject.server |= options.server;
    if options.empty_cn {
        wanted.subject.common_name.clear();
    }
    if !options.sans.is_empty() {
        wanted.subject.sans.clone_from(&options.sans);
    }
    let user = &wanted.subject.common_name;
    if user == "root" {
        builder.warn("a certificate for root may do anything, also with authentication on");
    }
    if context
        .cluster
        .auth
        .iter()
        .any(|auth| !user.is_empty() && !auth.accounts().contains_key(user))
    {
        builder.warn(format!("authentication is on, and the inventory has no user {user}"));
    }
    finish(context, builder, vec![wanted], &ledger)
}

pub fn renew_clients(inputs: Inputs) -> Result<Plan, Refusal> {
    let context = &PlanContext::new(inputs)?;
    let (mut builder, ledger) = (context.builder(), ledger(context, |client| client != ADMIN));
    let clients = ledger.clients();
    let recorded = context.record.iter().flat_map(|record| record.clients.keys());
    if let Some(unknown) = list(recorded.filter(|name| !clients.contains_key(name.as_str()))) {
        builder.warn(format!(
            "not renewed, as their files are not on this machine: {unknown}; run `certs issue` for each"
        ));
    }
    let valid = clients
        .values()
        .filter(|(client, issued)| issued.standing == Standing::Valid && client.name != ADMIN);
    finish(context, builder, valid.map(|(client, _)| (*client).clone()).collect(), &ledger)
}

/// With the files that are about to be replaced, as nothing else may know of those certificates.
fn ledger(context: &PlanContext, is_replaced: impl Fn(&str) -> bool) -> Ledger {
    let mut ledger = context.seen.hosts_ledger(context.run_inputs.now);
    ledger.merge(&context.seen.controller.clients.of_clients(is_replaced));
    ledger
}

fn finish(
    context: &PlanContext,
    mut builder: Builder,
    clients: Vec<ClientCertificate>,
    ledger: &Ledger,
) -> Result<Plan, Refusal> {
    context.require_settled(|_| false)?;
    let (local, tls) = (&context.seen.controller, &context.cluster.tls);
    let signer = context.record.and_then(|record| record.authorities.first());
    let is_the_signer = signer.is_none_or(|signer| Some(signer) == local.ca.as_ref());
    let other_ca = "the CA on this machine is not the one that signs for the cluster";
    match (&local.ca, &local.key_missing) {
        (None, _) if signer.is_none() => {
            let (message, hint) = ("there is no CA yet".into(), "run `certs init` or `apply`");
            return Err(Refusal::Unsupported { message, hint });
        }
        (Some(_), None) if is_the_signer => {}
        _ if tls.is_by_ticket() => {}
        (_, cause) => return Err(Refusal::cannot_sign(tls, cause.as_deref().unwrap_or(other_ca))),
    }
    let dir = context.tls_dir();
    for wanted in clients {
        let (name, dir) = (wanted.name.clone(), dir.clone());
        match tls.is_by_ticket() {
            true => builder.alone(
                None,
                Action::RequestClient(wanted),
                Reason::ClientRequest { name, dir },
            ),
            false => {
                builder.alone(None, Action::IssueClient(wanted), Reason::ClientFiles { name, dir })
            }
        }
    }
    if !builder.plan.steps.is_empty() {
        revocation::distribute(&mut builder, context, ledger);
    }
    Ok(builder.plan)
}

/// Whether the files of a client with this name would clash with our own in `tls.dir`.
pub fn is_reserved(name: &str) -> bool {
    let name = name.to_lowercase();
    ["ca", ADMIN].contains(&name.as_str()) || name.ends_with("-key") || name.starts_with("retired-")
}
