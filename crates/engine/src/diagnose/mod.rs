//! Gathers the facts for a diagnosis.
