//! `reset` and its audit.
