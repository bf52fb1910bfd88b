//! The real binary against lab hosts.
