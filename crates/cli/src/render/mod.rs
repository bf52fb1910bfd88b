//! Turns results into text and documents.

pub mod failure;
pub mod findings;
pub mod fleet;
pub mod markdown;
pub mod measurements;
pub mod plan;

/// "1 step", "2 steps".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn bytes(size: u64) -> String {
    indicatif::HumanBytes(size).to_string()
}
