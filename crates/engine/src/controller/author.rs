//! Who is running us.

use provision_inventory::input::has_url_credentials;
use provision_plan::state::Author;

/// Of GitHub Actions, GitLab, Jenkins, Buildkite and CircleCI.
const ACTORS: [&str; 6] = [
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILD_USER_ID",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
];
const JOBS: [&str; 4] = ["CI_JOB_URL", "BUILD_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL"];

pub fn author(ssh_user: String) -> Author {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let on_github = || {
        let server = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".into());
        let (repository, run) = (variable("GITHUB_REPOSITORY")?, variable("GITHUB_RUN_ID")?);
        Some(format!("{server}/{repository}/actions/runs/{run}"))
    };
    let url = on_github().or_else(|| JOBS.into_iter().find_map(variable));
    Author {
        user: variable("USER").unwrap_or_else(|| provision_ssh::Account::current().name),
        machine: gethostname::gethostname().to_string_lossy().into_owned(),
        ssh_user,
        ci_actor: ACTORS.into_iter().find_map(variable),
        ci_url: url.filter(|url| !has_url_credentials(url)),
    }
}
