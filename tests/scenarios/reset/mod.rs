//! `reset`: the removal of what is ours, the audit of what is not, and `--purge`.

mod purge;
mod removal;

use crate::support::*;

/// The findings of a JSON report as `severity code member path`, one a line.
fn findings(run: &Run) -> String {
    let report = run.json();
    let lines = report["findings"].as_array().unwrap().iter().map(|finding| {
        assert_ne!(finding["fix"], "");
        let fields = ["severity", "code", "member", "path"];
        fields.map(|field| finding[field].as_str().unwrap_or("-")).join(" ") + "\n"
    });
    lines.collect()
}

#[track_caller]
fn assert_found(run: &Run, expected: &[&str]) {
    let found = findings(run);
    for line in expected {
        assert!(found.lines().any(|other| other == *line), "no {line:?} in\n{found}");
    }
}

/// The contents of the files in the backup folder whose names hold `part`.
fn saved(world: &World, part: &str) -> Vec<Vec<u8>> {
    let paths =
        std::fs::read_dir(world.path("backups/lab")).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.contains(part) && name.ends_with(".db")
    });
    paths.map(|path| std::fs::read(path).unwrap()).collect()
}

fn holds(database: &[u8], text: &str) -> bool {
    database.windows(text.len()).any(|window| window == text.as_bytes())
}
