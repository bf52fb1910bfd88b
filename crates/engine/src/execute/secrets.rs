//! The playbooks' secrets that a plan needs.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::{Cluster, Resource, SecretRef};
use provision_plan::state::InvalidInventory;
use provision_plan::step::{Change, Plan};

use crate::{Failure, clock};

/// By task, and so without a `Debug`.
pub(super) struct Secrets {
    pub files: BTreeMap<String, String>,
    pub environments: BTreeMap<String, Vec<(String, String)>>,
    pub salt: String,
    /// Every one that is at hand, as a command may print what an earlier run has written.
    pub all: BTreeSet<String>,
}

impl Secrets {
    /// So that a missing one stops the run before its first step.
    pub fn of(cluster: &Cluster, plan: &Plan) -> Result<Self, Failure> {
        let mut secrets = Self {
            files: BTreeMap::new(),
            environments: BTreeMap::new(),
            salt: clock::random_token()?,
            all: BTreeSet::new(),
        };
        for change in plan.steps.iter().flat_map(|step| step.action.changes()) {
            let Change::Put { task, resource, .. } = change else { continue };
            let for_task = |error| {
                let failure = Failure::from(error);
                Failure {
                    message: format!("the task {task} needs a secret, and {failure}"),
                    ..failure
                }
            };
            match resource {
                Resource::Secret { source, .. } => {
                    secrets.files.insert(task.clone(), source.read_whole().map_err(for_task)?);
                }
                Resource::Command { env, .. } if !env.is_empty() => {
                    secrets
                        .environments
                        .insert(task.clone(), SecretRef::read_all(env).map_err(for_task)?);
                }
                _ => {}
            }
        }
        let named =
            cluster.playbook_secrets().map_err(|error| InvalidInventory(error.message()))?;
        secrets.all.extend(named.iter().flat_map(SecretRef::read));
        Ok(secrets)
    }
}
