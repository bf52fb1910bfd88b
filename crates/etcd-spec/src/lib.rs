//! what each etcd version accepts
