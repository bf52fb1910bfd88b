//! Follows the tutorial and the recipes on lab hosts. With `UPDATE_MANUAL=1`, the real output is
//! written into the pages. `PROVISION_MANUAL_BINARY` names another binary, such as an installed one.
//!
//! | A page has | The test |
//! |---|---|
//! | a `console` block | runs each `$ ` line with its `> ` lines, and compares the output |
//! | `# exits with 3` after a command | expects that exit code, and otherwise 0 |
//! | `# keeps running` after a command | leaves it running until the page's end |
//! | `…` as a line of output | passes over any number of lines |
//! | a `yaml FILE` block | replaces or adds those top-level keys in the file |
//! | a `diff FILE` block | makes that edit |
//! | any other block | leaves it alone |

mod consumers;
mod edits;
mod excerpt;
mod page;
mod picture;
mod reader;
mod recipes;
mod tutorial;

use crate::support::*;
use reader::Reader;

/// The version that the pages name. The lab's takes its place, as Debian moves on.
const VERSION: &str = "3.5.30";

fn is_updating() -> bool {
    std::env::var_os("UPDATE_MANUAL").is_some_and(|value| value == "1")
}

fn in_docs(name: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name)
}
