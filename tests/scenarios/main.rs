//! The real binary against lab hosts, judged from outside: by etcdctl and by the hosts' files.

#![cfg(test)]

mod support;

mod access;
mod adopt;
mod apply;
mod backups;
mod certificates;
mod changes;
mod damage;
mod doctor;
mod fleets;
mod hosts;
mod interruptions;
mod later_minors;
mod manual;
mod membership;
mod parts;
mod rebuilds;
mod records;
mod refusals;
mod released;
mod reset;
mod review;
mod routine;
mod security;
mod ssh;
mod store;
mod tools;
mod unread;
mod uplink;
mod watch;
