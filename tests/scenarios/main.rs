//! The real binary against lab hosts, judged from outside: by etcdctl and by the hosts' files.

#![cfg(test)]

mod support;

mod apply;
mod doctor;
mod reset;
mod review;
