//! Compares the playbooks' secrets with what a host has. No sum of a secret goes further than this.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use provision_inventory::{Resource, SecretRef, Task};
use provision_plan::state::{Host, PathKind, SecretState, sha256};

pub(super) fn compare(tasks: &[Task], host: &mut Host) {
    let mut proofs = BTreeMap::new();
    for (id, marker) in &mut host.commands {
        if let Some((sum, proof)) = marker.clone().split_once('\n') {
            proofs.insert(id.clone(), proof.to_owned());
            *marker = sum.to_owned();
        }
    }
    for task in tasks {
        let is_same = match &task.resource {
            Resource::Secret { path, source, .. } => {
                let kind = host.paths.get_mut(path).map(|state| &mut state.kind);
                let Some(PathKind::File { sha256: sum, .. }) = kind else { continue };
                let sum = std::mem::take(sum);
                source.read_whole().map(|text| sha256(text) == sum)
            }
            Resource::Command { env, .. } if !env.is_empty() => match proofs.get(&sha256(&task.id))
            {
                None => Ok(false),
                Some(kept) => SecretRef::read_all(env).map(|values| {
                    kept.split_once(' ').is_some_and(|(salt, _)| proof(salt, &values) == *kept)
                }),
            },
            _ => continue,
        };
        let state = match is_same {
            Ok(true) => continue,
            Ok(false) => SecretState::Differs,
            Err(error) => SecretState::Unchecked(error.to_string()),
        };
        host.secrets.insert(task.id.clone(), state);
    }
}

/// What a host keeps, where only root can read it, to tell whether a command has run with these
/// values. The salt is random, so no table of sums gives them away.
pub(crate) fn proof(salt: &str, values: &[(String, String)]) -> String {
    let text: String = values.iter().map(|(name, value)| format!("{name}={value}\0")).collect();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, salt.as_bytes()), text.as_bytes());
    format!("{salt} {}", hex::encode(tag))
}
