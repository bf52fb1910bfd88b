//! Real git, with a minute between any two commands.

use std::cell::Cell;

use super::*;

/// The repository `ci`, with one commit, and its clone `old`.
struct Team(tempfile::TempDir, Cell<u32>);

impl Team {
    fn new() -> Self {
        let team = Self(tempfile::tempdir().unwrap(), Cell::default());
        team.sh("git init -q -b main ci; cd ci; mkdir etcd; echo 1 >etcd/base.yaml; edit 1");
        team.sh("git clone -q ci old");
        team
    }

    fn sh(&self, script: &str) {
        let date = format!("{} +0000", 1_800_000_000 + 60 * self.1.replace(self.1.get() + 1));
        let edit = "edit() { echo $1 >etcd/cluster.yaml; git add .; git commit -qm $1; }";
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{edit}; {script}")]).current_dir(&self.0);
        for role in ["GIT_AUTHOR", "GIT_COMMITTER"] {
            let values = [("NAME", "test"), ("EMAIL", "test@example.com"), ("DATE", &date)];
            shell.envs(values.map(|(part, value)| (format!("{role}_{part}"), value)));
        }
        assert!(
            shell.env("GIT_CONFIG_GLOBAL", "/dev/null").status().unwrap().success(),
            "{script}"
        );
    }

    fn open(&self, clone: &str) -> Answer<Vec<Repository>> {
        let path = |name| self.0.path().join(clone).join("etcd").join(name);
        let (inventory, bases) =
            (path("cluster.yaml"), vec![path("base.yaml"), path("common/all.yaml")]);
        Repository::all_of(&Sources { inventory, bases, ..Sources::default() })
    }

    /// Runs `script` in `ci`, and applies from there.
    fn apply(&self, script: &str) -> Vec<Checkout> {
        self.sh(&format!("cd ci; {script}"));
        self.open("ci").unwrap().into_iter().map(|git| git.checkout).collect()
    }

    fn has(&self, clone: &str, applied: &[Checkout]) -> Has {
        Repository::compare(&self.open(clone).unwrap(), applied)
            .unwrap()
            .map_or(Has::Yes, |(has, _)| has)
    }

    fn lacks(&self, clone: &str, applied: &[Checkout]) -> bool {
        let has = self.has(clone, applied);
        assert_ne!(has, Has::Perhaps);
        has == Has::No
    }
}

#[test]
fn a_clone_is_behind_until_it_has_pulled_whatever_else_it_does() {
    let team = Team::new();
    let applied = team.apply("echo 2 >etcd/base.yaml; git commit -qam base");
    assert!(!applied[0].dirty && team.lacks("old", &applied));
    for script in ["git fetch -q", "edit 3"] {
        team.sh(&format!("cd old; {script}"));
        assert!(team.lacks("old", &applied), "{script}");
    }
    team.sh("cd old; git pull -q --rebase");
    assert!(!team.lacks("old", &applied));
}

#[test]
fn a_revert_is_no_obstacle_and_is_itself_news_to_a_clone_that_lacks_it() {
    let team = Team::new();
    let second = team.apply("edit 2");
    team.sh("cd old; git pull -q");
    let reverted = team.apply("git revert --no-edit HEAD >/dev/null");
    assert!(!team.lacks("ci", &second));
    assert!(team.lacks("old", &reverted));
}

#[test]
fn a_squashed_branch_counts_by_its_content() {
    let team = Team::new();
    let applied = team.apply("git checkout -qb topic; edit 2; edit 3");
    team.sh("cd ci; git checkout -q main; echo 2 >etcd/base.yaml; git commit -qam meanwhile");
    assert!(team.lacks("ci", &applied));
    team.sh("cd ci; git merge -q --squash topic >/dev/null 2>&1; git commit -qm squash; git branch -qD topic");
    team.sh("cd ci; edit 4; edit 5; cd ../old; git pull -q");
    assert!(!team.lacks("old", &applied));
}

#[test]
fn a_shallow_clone_is_behind_only_if_it_is_older() {
    let team = Team::new();
    team.sh("git clone -q --depth 1 file://$PWD/ci rerun");
    let applied = team.apply("edit 2");
    team.sh("(cd ci; edit 3; edit 4); git clone -q --depth 1 file://$PWD/ci job");
    assert_eq!(["rerun", "job"].map(|clone| team.has(clone, &applied)), [Has::No, Has::Perhaps]);
}

#[test]
fn uncommitted_edits_are_news_to_every_other_copy_until_they_are_pulled() {
    let team = Team::new();
    let applied = team.apply("echo 2 >etcd/cluster.yaml");
    team.sh("cd ci; echo 3 >etcd/cluster.yaml");
    assert!(applied[0].dirty);
    assert_eq!(["ci", "old"].map(|clone| team.lacks(clone, &applied)), [false, true]);
    team.sh("cd old; touch other; git add .; git commit -qm other");
    assert!(team.lacks("old", &applied));
    team.sh("cd ci; edit 3; cd ../old; git pull -q --rebase");
    assert!(!team.lacks("old", &applied));
}

#[test]
fn no_history_is_no_obstacle_and_a_broken_one_is_not_taken_for_none() {
    let team = Team::new();
    let applied = team.apply("edit 2");
    team.sh("cd old; git rm -q --cached etcd/cluster.yaml; git commit -qm generated");
    assert!(!team.lacks("old", &applied));
    for script in ["mv .git ../gone", "git init -q -b main"] {
        team.sh(&format!("cd old; {script}"));
        assert!(team.open("old").unwrap().is_empty(), "{script}");
    }
    team.sh("cd old; echo '[' >.git/config");
    assert!(team.open("old").is_err());
}

#[test]
fn a_copy_of_the_inventory_is_as_far_behind_as_the_original() {
    let team = Team::new();
    let applied = team.apply("edit 2");
    team.sh("cp old/etcd/cluster.yaml old/etcd/copy.yaml");
    let inventory = team.0.path().join("old/etcd/copy.yaml");
    let all = Repository::all_of(&Sources { inventory, ..Sources::default() }).unwrap();
    assert_eq!(Repository::compare(&all, &applied), Ok(Some((Has::No, &applied[0]))));

    // What was applied from the copy reaches the others through the original.
    let from_the_copy = [all[0].checkout.clone()];
    assert!(!team.lacks("ci", &from_the_copy));
}

#[test]
fn a_base_in_another_repository_has_to_be_pulled_too() {
    let team = Team::new();
    team.sh("git init -q ci/etcd/common; cd ci/etcd/common; echo 1 >all.yaml; git add .; git commit -qm 1");
    team.sh("git clone -q ci/etcd/common old/etcd/common");
    let applied = team.apply("cd etcd/common; echo 2 >all.yaml; git commit -qam 2");
    assert!(applied.iter().all(|checkout| !checkout.dirty) && team.lacks("old", &applied));
    team.sh("cd old/etcd/common; git pull -q");
    assert!(!team.lacks("old", &applied));
}
