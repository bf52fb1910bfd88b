//! Turns results into text and documents.

pub mod certificates;
pub mod failure;
pub mod findings;
pub mod inventory;
pub mod markdown;
pub mod measurements;
pub mod plan;

use crate::terminal::{Text, Tone};

pub fn bytes(size: u64) -> String {
    indicatif::HumanBytes(size).to_string()
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// One cluster's own output among that of others.
pub fn section(cluster: &str, body: Text) -> Text {
    let mut text = Text::new();
    text.line([(Tone::Strong, format!("== {cluster}"))]).append(body).blank();
    text
}
