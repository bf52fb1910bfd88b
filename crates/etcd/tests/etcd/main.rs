#![cfg(test)]

mod client;
mod member;
mod releases;
mod web;
