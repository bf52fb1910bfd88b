//! The binary, in a folder of inventories and with no host.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A home with an inventory's folder in it.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new(inventory: &Value) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("cluster.yaml", inventory);
        desk
    }

    pub fn write(&self, name: &str, content: impl ToString) {
        let path = self.0.path().join("work").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    /// Returns stdout and stderr.
    #[track_caller]
    pub fn streams(&self, arguments: &str, code: i32) -> (String, String) {
        let output = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"))
            .args(arguments.split(' '))
            .current_dir(self.0.path().join("work"))
            .env_clear()
            .env("HOME", self.0.path())
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{stderr}");
        (String::from_utf8(output.stdout).unwrap(), stderr)
    }

    /// Returns stdout after exit code 0 or 3, and stderr after any other.
    #[track_caller]
    pub fn run(&self, arguments: &str, code: i32) -> String {
        let (stdout, stderr) = self.streams(arguments, code);
        if [0, 3].contains(&code) { stdout } else { stderr }
    }
}

pub fn inventory(members: impl IntoIterator<Item = u8>) -> Value {
    let member = |n| json!({"name": format!("etcd{n}"), "address": format!("192.0.2.{n}")});
    let members: Vec<_> = members.into_iter().map(member).collect();
    json!({"name": "prod", "etcd": {"version": "3.5.33"}, "members": members})
}
