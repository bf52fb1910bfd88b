//! The rules that turn facts into findings.
