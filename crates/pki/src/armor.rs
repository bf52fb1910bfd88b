//! Finds the blocks of a PEM file by the rules of Go's reader, which is the one etcd uses.
//!
//! Rust's readers also accept a marker in the middle of a line. Go skips such a block without a
//! word, so a file that passed here would fail later as "failed to find any PEM data".

use pem::{EncodeConfig, LineEnding, Pem};

use crate::{Error, Result};

pub(crate) struct Block<'a> {
    pub line: usize,
    pub label: &'a str,
    /// Whether it has the header of OpenSSL's traditional key encryption.
    pub encrypted: bool,
    pub der: Vec<u8>,
}

pub(crate) fn blocks(text: &str) -> Result<Vec<Block<'_>>> {
    // Joining files with `cat` leaves their byte order marks at the start of later lines.
    let mut lines = (1..).zip(text.lines().map(|l| l.trim_start_matches('\u{feff}').trim_end()));
    let mut blocks = Vec::new();
    while let Some((line, text)) = lines.next() {
        let damaged = |problem| Error::DamagedPem { line, problem };
        if !text.contains("-----BEGIN") {
            if text.starts_with("-----END") {
                return Err(damaged("an END marker has no BEGIN marker"));
            }
            continue;
        }
        let label = marker(text, "BEGIN")
            .ok_or_else(|| damaged("the BEGIN marker must be alone on its line, not indented"))?;
        let (mut base64, mut encrypted) = (String::new(), false);
        loop {
            match lines.next().map(|(_, text)| text) {
                Some(end) if marker(end, "END") == Some(label) => break,
                Some(header) if base64.is_empty() && header.contains(':') => {
                    encrypted |= header.starts_with("Proc-Type:") && header.contains("ENCRYPTED");
                }
                Some(data) if !data.contains("-----") => {
                    base64.extend(data.chars().filter(|c| !matches!(c, ' ' | '\t')));
                }
                _ => return Err(damaged("the block has no matching END marker on its own line")),
            }
        }
        let der = pem::parse(format!("-----BEGIN X-----\n{base64}\n-----END X-----\n"))
            .map_err(|_| damaged("the block is not valid base64"))?
            .into_contents();
        blocks.push(Block { line, label, encrypted, der });
    }
    Ok(blocks)
}

fn marker<'a>(line: &'a str, word: &str) -> Option<&'a str> {
    let label = line.strip_prefix("-----")?.strip_prefix(word)?.strip_prefix(' ')?;
    label.strip_suffix("-----").filter(|label| !label.contains("-----"))
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
