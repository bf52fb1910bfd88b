//! Takes the tools out of a tarball. No path, link or mode from the archive reaches the disk.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path};

use flate2::read::MultiGzDecoder;
use provision_spec::Tool;

use super::{LARGEST_FILE, ReleaseError, Result, each_chunk};

pub(super) fn unpack(tarball: File, dir: &Path, origin: &str) -> Result<()> {
    // The tar crate's errors can quote the archive.
    let bad = |problem: String| ReleaseError::BadArchive {
        origin: origin.to_owned(),
        problem: problem.replace(char::is_control, " "),
    };
    let damaged = |cause: io::Error| bad(cause.to_string());
    let mut archive = tar::Archive::new(MultiGzDecoder::new(tarball).take(LARGEST_FILE));
    let mut taken = Vec::new();
    for entry in archive.entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let tool = tool_at(&entry.path().map_err(damaged)?);
        let Some(tool) = tool.filter(|_| entry.header().entry_type().is_file()) else { continue };
        if taken.contains(&tool) {
            return Err(bad(format!("it holds {tool} twice")));
        }
        taken.push(tool);
        let path = dir.join(tool.name());
        let file = OpenOptions::new().write(true).create_new(true).mode(0o755).open(&path);
        let mut file = file.map_err(ReleaseError::cache(&path))?;
        each_chunk(entry, damaged, |chunk| {
            file.write_all(chunk).map_err(ReleaseError::cache(&path))
        })?;
    }
    // gzip's own checksum comes after the end of the archive.
    let mut rest = archive.into_inner();
    io::copy(&mut rest, &mut io::sink()).map_err(damaged)?;
    if rest.limit() == 0 {
        return Err(bad("it unpacks to more than 1 GiB".to_owned()));
    }
    Ok(())
}

/// The tools lie at the top of the archive, or in one folder as upstream has them.
fn tool_at(path: &Path) -> Option<Tool> {
    let parts: Vec<_> = path.components().filter(|part| *part != Component::CurDir).collect();
    let ([Component::Normal(name)] | [Component::Normal(_), Component::Normal(name)]) = parts[..]
    else {
        return None;
    };
    name.to_str()?.parse().ok()
}
