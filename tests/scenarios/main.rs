//! The real binary against lab hosts, judged from outside: by etcdctl and by the hosts' files.

#![cfg(test)]

mod support;

mod apply;
mod changes;
mod doctor;
mod interruptions;
mod membership;
mod refusals;
mod reset;
mod review;
mod tools;
mod watch;
