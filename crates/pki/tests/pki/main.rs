#![cfg(test)]

mod folder;
mod issuing;
mod own_ca;
mod requests;

use std::time::Duration;

use provision_pki::{Authority, Pair, Result, San, Subject, Usage};

const NOW: i64 = 1_800_000_000;
const DAY: i64 = 86_400;
const TEN_DAYS: Duration = Duration::from_secs(10 * 86_400);

fn member() -> Subject {
    Subject {
        common_name: "etcd1".to_owned(),
        sans: vec![San::Dns("etcd1.example.com".to_owned()), San::Ip([192, 0, 2, 11].into())],
        usage: Usage::ServerAndClient,
    }
}

fn issue(ca: &Authority, now: i64) -> Result<Pair> {
    ca.issue(&member(), now, TEN_DAYS)
}
