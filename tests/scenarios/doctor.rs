//! `doctor`, `logs` and the preflight checks.
