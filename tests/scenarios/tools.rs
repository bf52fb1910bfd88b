//! `export`, `etcdctl` and `download`.
