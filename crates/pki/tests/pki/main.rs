#![cfg(test)]

mod folder;
mod issuing;
mod own_ca;

use std::time::Duration;

use provision_pki::{Request, San, Usage};

const NOW: i64 = 1_800_000_000;
const DAY: i64 = 86_400;

fn request(now: i64) -> Request {
    Request {
        common_name: "etcd1".to_owned(),
        sans: vec![San::Dns("etcd1.example.com".to_owned()), San::Ip([192, 0, 2, 11].into())],
        usage: Usage::ServerAndClient,
        now,
        valid_for: Duration::from_secs(10 * 86_400),
    }
}
