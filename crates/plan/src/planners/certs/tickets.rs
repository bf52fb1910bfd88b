//! Plans `certs request` and `certs import`, for a CA that answers by ticket.

use crate::resources::revocation;
use crate::resources::trust::{CertRequest, Trust, union};
use crate::safety::PlanContext;
use crate::state::{CertRole, Holder, Inputs, MemberState};
use crate::step::{Action, Answer, Plan, Reason, Recipient, Refusal};

/// Asks for what `apply` would issue if it could, or with `all` for what `certs renew` would.
pub fn request(inputs: Inputs, all: bool) -> Result<Plan, Refusal> {
    require_tickets(inputs)?;
    let mut seen = inputs.seen.clone();
    seen.controller.key_missing = None;
    let context = &PlanContext::new(Inputs { seen: &seen, ..inputs })?;
    let mut builder = context.builder();
    let cert_request = if all { CertRequest::Renew } else { CertRequest::Keep };
    let Some(trust) = Trust::new(context, cert_request)? else { return Ok(builder.plan) };
    if let Some((Action::IssueClient(admin), reason)) = trust.admin_step(context) {
        builder.alone(None, Action::RequestClient(admin), reason);
    }
    for host in &context.hosts {
        let Some((Action::Certificates(wanted), reason)) = trust.member_step(context, host) else {
            continue;
        };
        // To revoke a member takes a server certificate also while a renewal keeps the older CA's.
        let mut roles = if all { CertRole::ALL.into() } else { Vec::from_iter(wanted.roles()) };
        roles.retain(|role| !trust.is_answered(host.observed, &wanted, *role));
        let id = &host.id;
        match roles.is_empty() {
            true => builder
                .warn(format!("the certificates of {id} have come; `apply` puts them to use")),
            false => builder.on(id, Action::Request { roles, wanted }, reason),
        }
    }
    Ok(builder.plan)
}

pub fn import(inputs: Inputs, answers: &[Answer]) -> Result<Plan, Refusal> {
    require_tickets(inputs)?;
    let context = &PlanContext::new(inputs)?;
    let (mut builder, local) = (context.builder(), &inputs.seen.controller);
    let mut ledger = inputs.seen.hosts_ledger(inputs.run_inputs.now);
    let is_for_a_client = |answer: &Answer| matches!(answer.to, Recipient::Client(_));
    if answers.iter().any(is_for_a_client) {
        let signer = context.record.and_then(|record| record.authorities.first());
        if signer.is_some_and(|signer| Some(signer) != local.ca.as_ref()) {
            builder.warn(
                "clients' new certificates work once `apply` has told the members of their CA",
            );
        }
        let bundle = union(local.ca.iter().chain(&local.also_trusted).chain(&local.published));
        if bundle.len() > local.published.len() && !context.ca_pem_is_the_users() {
            let pem = bundle.iter().map(|ca| ca.pem.as_str()).collect();
            builder.alone(None, Action::PublishTrust { pem }, Reason::TrustPublished);
        }
    }
    for answer in answers {
        let action = Action::Import(Box::new(answer.clone()));
        let holder = match &answer.to {
            Recipient::Client(client) => {
                let reason =
                    Reason::ClientFiles { name: client.name.clone(), dir: context.tls_dir() };
                builder.alone(None, action, reason);
                Holder::Client(client.clone())
            }
            Recipient::Member(id, role) => {
                let host = context.host(&id.0)?;
                builder.named(id, &format!("import-{role}"), action, Reason::AnswerWaits);
                let entry = context.entry(host, MemberState::Voter);
                Holder::Member { slot: entry.slot, name: entry.name, role: *role }
            }
        };
        ledger.add(&answer.leaf, holder);
    }
    // A run that was killed may have written a client's files and told no host.
    let mut found = local.clients.clone();
    found.certificates.retain(|serial, _| !ledger.certificates.contains_key(serial));
    found.certificates.retain(|_, issued| issued.not_after > inputs.run_inputs.now);
    ledger.merge(&found);
    revocation::distribute(&mut builder, context, &ledger);
    Ok(builder.plan)
}

fn require_tickets(inputs: Inputs) -> Result<(), Refusal> {
    match inputs.cluster.tls.is_by_ticket() {
        true => Ok(()),
        false => Err(Refusal::Unsupported {
            message: "this cluster's certificates are signed without tickets".into(),
            hint: "run `apply` or `certs renew`; for tickets, give tls.ca a `cert` and neither `key` nor `sign`",
        }),
    }
}
