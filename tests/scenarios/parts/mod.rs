//! The crates whose own tests need the lab or its etcd releases. They share this binary so that
//! they run beside the scenarios.

mod etcd;
mod lab;
mod sshd;
