//! Where an inventory stands in git, and whether that includes what the hosts were last given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use itertools::Itertools;
use provision_inventory::Sources;
use provision_plan::state::{Checkout, sha256};

/// How many later commits are searched for the content of one that was squashed or rebased.
const MOST_CANDIDATES: &str = "--max-count=100";

pub(crate) struct Repository {
    top: PathBuf,
    pub checkout: Checkout,
    /// Otherwise git says nothing of the files' past, as of an inventory that is generated.
    is_tracked: bool,
}

/// Whether a checkout has what the hosts were last given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Has {
    Yes,
    /// The clone is shallow, and that commit may be in the part that is cut off.
    Perhaps,
    No,
}

/// An error is git's own complaint.
type Answer<T> = Result<T, String>;

impl Repository {
    /// The inventory's first, if it is in one, and then those of bases or playbooks that are in others.
    pub fn all_of(sources: &Sources) -> Answer<Vec<Self>> {
        let all = [&sources.inventory].into_iter().chain(&sources.bases).chain(&sources.texts);
        let placed = all.filter_map(|path| {
            let real = path.canonicalize().ok()?;
            let top = real.ancestors().find(|folder| folder.join(".git").exists())?;
            Some((top.to_owned(), real.strip_prefix(top).ok()?.to_str()?.to_owned()))
        });
        let placed = Vec::from_iter(placed);
        let repositories = placed.iter().map(|(top, _)| top).unique().map(|top| {
            let own = placed.iter().filter(|(other, _)| other == top);
            Self::open(top, &Vec::from_iter(own.map(|(_, path)| path.clone())))
        });
        repositories.flatten_ok().collect()
    }

    /// `None` if it has no commit yet.
    fn open(top: &Path, paths: &[String]) -> Answer<Option<Self>> {
        let head = git(top, ["rev-list", "--timestamp", "--ignore-missing", "-1", "HEAD", "--"])?;
        let Some((committed_at, commit)) = commits(&head).next() else { return Ok(None) };
        let hashes =
            git(top, ["hash-object", "--"].into_iter().chain(paths.iter().map(AsRef::as_ref)))?;
        let files = BTreeMap::from_iter(paths.iter().cloned().zip(hashes.lines().map(Into::into)));
        let committed = files_in(top, commit, &files)?;
        let checkout = Checkout {
            commit: commit.into(),
            committed_at,
            dirty: committed != files,
            files,
            copy: sha256(format!("{:?} {top:?}", gethostname::gethostname())),
        };
        let is_tracked = paths.first().is_some_and(|own| committed.contains_key(own));
        Ok(Some(Self { top: top.into(), checkout, is_tracked }))
    }

    /// Of the checkouts that the hosts' inventory came from, one that its counterpart here
    /// lacks, or else one that it may lack.
    pub fn compare<'a>(
        all: &[Self],
        applied: &'a [Checkout],
    ) -> Answer<Option<(Has, &'a Checkout)>> {
        let mut doubt = None;
        for (place, theirs) in applied.iter().enumerate() {
            // The inventory may have been renamed. Any other repository is known by its files.
            let shares_a_file = |ours: &&Self| {
                paths(&theirs.files).any(|path| ours.checkout.files.contains_key(path))
            };
            let ours =
                if place == 0 { all.first() } else { all.iter().skip(1).find(shares_a_file) };
            match ours.map_or(Ok(Has::Yes), |ours| ours.has(theirs))? {
                Has::Yes => {}
                Has::Perhaps => doubt = Some((Has::Perhaps, theirs)),
                Has::No => return Ok(Some((Has::No, theirs))),
            }
        }
        Ok(doubt)
    }

    fn has(&self, applied: &Checkout) -> Answer<Has> {
        // An inventory that is not committed may be a copy of one that is.
        let has_a_past = self.is_tracked
            || files_in(&self.top, &self.checkout.commit, &applied.files)?.len()
                == applied.files.len();
        if !has_a_past || self.has_had(applied)? {
            return Ok(Has::Yes);
        }
        // Git is not asked for the commit by name, as a partial clone would go and fetch it.
        let all = git(&self.top, ["rev-list", "--timestamp", "HEAD", "--"])?;
        if commits(&all).any(|(_, commit)| commit == applied.commit) {
            // Edits that were not committed are known only where they were made, until a commit
            // brings them.
            if !applied.dirty || applied.copy == self.checkout.copy {
                return Ok(Has::Yes);
            }
            let since = format!("{}..HEAD", applied.commit);
            let files = paths(&applied.files).chain(paths(&self.checkout.files));
            let search = ["rev-list", "-1", &since, "--"].into_iter().chain(files);
            return Ok(if git(&self.top, search)?.is_empty() { Has::No } else { Has::Yes });
        }
        let is_shallow = git(&self.top, ["rev-parse", "--is-shallow-repository"])?.trim() == "true";
        let may_be_cut_off = is_shallow && commits(&all).all(|(at, _)| at >= applied.committed_at);
        Ok(if may_be_cut_off { Has::Perhaps } else { Has::No })
    }

    /// Whether each of its files was ever just so here, as after a squash. An older commit does not count,
    /// as the hosts may have been given a revert.
    fn has_had(&self, applied: &Checkout) -> Answer<bool> {
        let since = format!("--max-age={}", applied.committed_at);
        let search = ["rev-list", "--parents", MOST_CANDIDATES, &since, "HEAD", "--"];
        let found = git(&self.top, search.into_iter().chain(paths(&applied.files)))?;
        let mut missing = applied.files.clone();
        for commit in
            [self.checkout.commit.as_str()].into_iter().chain(found.split_whitespace()).unique()
        {
            let had = files_in(&self.top, commit, &missing)?;
            missing.retain(|path, hash| had.get(path) != Some(hash));
            if missing.is_empty() {
                break;
            }
        }
        Ok(missing.is_empty())
    }
}

fn paths(files: &BTreeMap<String, String>) -> impl Iterator<Item = &str> {
    files.keys().map(String::as_str)
}

/// Each with its time, from the output of `rev-list --timestamp`.
fn commits(listed: &str) -> impl Iterator<Item = (i64, &str)> {
    let pairs = listed.lines().filter_map(|line| line.split_once(' '));
    pairs.filter_map(|(at, commit)| Some((at.parse().ok()?, commit)))
}

/// What a commit has at the paths of these files.
fn files_in(
    top: &Path,
    commit: &str,
    files: &BTreeMap<String, String>,
) -> Answer<BTreeMap<String, String>> {
    let listed = git(top, ["ls-tree", "-z", commit, "--"].into_iter().chain(paths(files)))?;
    let entries = listed.split('\0').filter_map(|entry| entry.split_once('\t'));
    Ok(entries
        .filter_map(|(head, path)| Some((path.into(), head.rsplit(' ').next()?.into())))
        .collect())
}

fn git<'a>(top: &Path, arguments: impl IntoIterator<Item = &'a str>) -> Answer<String> {
    let mut git = Command::new("git");
    // A hook has these set for its own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env("GIT_NO_LAZY_FETCH", "1");
    git.current_dir(top).arg("--literal-pathspecs").args(arguments).stdin(Stdio::null());
    let output = git.output().map_err(|cause| format!("git cannot be run: {cause}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => {
            Err(format!("git says {:?}", text(&output.stderr).lines().next().unwrap_or_default()))
        }
    }
}

#[cfg(test)]
mod tests;
