//! etcd's API and releases
