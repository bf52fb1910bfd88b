//! `export`, from an inventory and a folder of certificates alone.

#![cfg(test)]

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use provision_engine::clock;
use provision_pki::{Authority, Folder, Subject, Usage, inspect, key_matches, signer};
use serde_json::{Value, json};
use tempfile::TempDir;

const INVENTORY: &str = "
name: prod
etcd: {version: 3.5.30}
members:
  - {name: a, address: 192.0.2.11}
  - {name: b, address: '2001:db8::12'}
  - {name: c, address: c.example.com}
";
const AUTH: &str = "auth: {users: {patroni: {roles: [], password: {env: PASSWORD}}}}";
const PASSWORD: &str = "no: \"it's\" \\ #$(x)\u{85}";
const YEAR: u64 = 365 * 86_400;

/// A folder whose name needs quoting in every format.
struct Project(TempDir);

impl Project {
    fn empty() -> Self {
        Self(tempfile::Builder::new().prefix("it's $(a) \"b\": #c\n").tempdir().unwrap())
    }

    fn with(more: &str) -> Self {
        let project = Self::empty();
        fs::write(project.path("cluster.yaml"), format!("{INVENTORY}{more}")).unwrap();
        let ca = Authority::generate("prod", clock::now()).unwrap();
        project.folder().create_ca(&ca).unwrap();
        for (name, common_name) in [("admin", "root"), ("app", "app"), ("patroni", "")] {
            project.issue(&ca, name, common_name, YEAR);
        }
        project.issue(&ca, "old", "old", 1);
        project
    }

    fn issue(&self, ca: &Authority, name: &str, common_name: &str, seconds: u64) {
        let subject =
            Subject { common_name: common_name.into(), sans: Vec::new(), usage: Usage::Client };
        let pair = ca.issue(&subject, clock::now() - 60, Duration::from_secs(seconds)).unwrap();
        self.folder().write_pair(name, &pair).unwrap();
    }

    fn folder(&self) -> Folder {
        Folder::new(&self.path("pki/prod"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Returns stdout and stderr.
    #[track_caller]
    fn export(&self, arguments: &str, code: i32) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"));
        command.current_dir(self.0.path()).env("PASSWORD", PASSWORD);
        let output = command.arg("export").args(arguments.split(' ')).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments}\n{out}{err}");
        (out, err)
    }

    /// The documents, which have to be the same in YAML and in JSON.
    #[track_caller]
    fn documents(&self, arguments: &str) -> Vec<Value> {
        let yaml = self.export(arguments, 0).0;
        let documents: Vec<Value> = yaml
            .split("\n---\n")
            .map(|document| serde_saphyr::from_str(document).unwrap())
            .collect();
        let json = self.export(&format!("{arguments} --format json"), 0).0;
        let json: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(json, json!({"format": 1, "documents": documents}));
        documents
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, words: &str) {
        let (stdout, stderr) = self.export(arguments, 2);
        assert!(stdout.is_empty() && stderr.contains(words), "{arguments}\n{stdout}{stderr}");
    }
}

fn data(secret: &Value, key: &str) -> String {
    let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn what_the_operator_reads() {
    let project = Project::with("");
    let page = ["env", "kubeadm", "kubekey", "patroni", "prometheus"].map(|kind| {
        let (stdout, stderr) =
            project.export(&format!("{kind} --client app --cert-dir /etc/tls"), 0);
        format!("$ export {kind}\n{stderr}{stdout}")
    });
    insta::with_settings!({filters => vec![(r"\d{4}-\d\d-\d\d", "DATE")]}, {
        insta::assert_snapshot!(page.join("\n"));
    });
}

#[test]
fn a_shell_and_a_yaml_reader_get_the_paths_as_they_are() {
    let project = Project::with("");
    let script = project.export("env", 0).0 + "printenv ETCDCTL_KEY";
    let shown = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    let key = project.path("pki/prod/admin-key.pem");
    assert_eq!(String::from_utf8(shown).unwrap(), format!("{}\n", key.display()));
    assert_eq!(project.documents("kubeadm")[0]["etcd"]["external"]["keyFile"], json!(key));
    assert!(project.export("kubeadm", 0).1.contains("this is the admin certificate"));
}

#[test]
fn an_etcd_that_kubeadm_would_refuse_is_warned_of() {
    let project = Project::with("");
    for (version, least) in
        [("3.4.37", Some("3.5.11")), ("3.5.23", Some("3.5.24")), ("3.5.24", None)]
    {
        fs::write(project.path("cluster.yaml"), INVENTORY.replace("3.5.30", version)).unwrap();
        let (_, stderr) = project.export("kubeadm --client app", 0);
        let named = stderr.split_once("older than ").map(|(_, rest)| &rest[..6]);
        assert_eq!(named, least, "{stderr}");
    }
}

#[test]
fn plain_http_names_no_files() {
    let project = Project::with("tls: {enabled: false}");
    assert!(project.export("env", 0).0.contains("unset ETCDCTL_CERT\n"));
    let urls =
        ["http://192.0.2.11:2379", "http://[2001:db8::12]:2379", "http://c.example.com:2379"];
    assert_eq!(project.documents("kubeadm")[0]["etcd"]["external"], json!({"endpoints": urls}));
    assert_eq!(project.documents("patroni")[0]["etcd3"]["protocol"], "http");
    project.refuses("secret", "has no certificates");
    project.refuses("env --client app", "has no TLS");
}

#[test]
fn prometheus_prefers_the_metrics_port() {
    let project = Project::empty();
    fs::write(project.path("cluster.yaml"), INVENTORY.replace("30}", "30, metrics_port: 2381}"))
        .unwrap();
    let job = &project.documents("prometheus")[0]["scrape_configs"][0];
    assert_eq!((&job["scheme"], &job["tls_config"]), (&json!("http"), &Value::Null));
    assert_eq!(job["static_configs"][0]["targets"][1], "[2001:db8::12]:2381");
}

#[test]
fn a_secret_holds_the_chosen_pair_and_no_other_key() {
    let project = Project::with("");
    let [ca, ca_key, cert, key] = ["ca", "ca-key", "app", "app-key"]
        .map(|name| fs::read_to_string(project.path(&format!("pki/prod/{name}.pem"))).unwrap());
    fs::write(project.path("pki/prod/ca.pem"), format!("{ca}{ca_key}")).unwrap();
    let secret = &project.documents("secret --client app --name no -n 123")[0];
    assert_eq!(secret["metadata"], json!({"name": "no", "namespace": "123"}));
    assert_eq!(["ca.crt", "cert.pem", "key.pem"].map(|key| data(secret, key)), [ca, cert, key]);
    project.refuses("secret --name Etcd", "lower-case");
}

#[test]
fn a_certificate_that_cannot_work_is_not_exported() {
    let project = Project::with("");
    project.refuses("env --client nobody", "certs issue nobody");
    project.refuses("secret --client old", "it expired on");
    project.refuses("secret --client ca", "\"ca\" cannot be the name of a certificate's files");
    project.refuses(
        "secret --client ../prod/app",
        "\"../prod/app\" cannot be the name of a certificate's",
    );
    project.refuses("kubeadm --cert-dir pki", "absolute path");

    project.issue(&Authority::generate("other", clock::now()).unwrap(), "alien", "x", YEAR);
    project.refuses("kubekey --client alien", "no CA in ca.pem has signed it");
    fs::copy(project.path("pki/prod/admin-key.pem"), project.path("pki/prod/app-key.pem")).unwrap();
    project.refuses("env --client app", "is not its own");
}

#[test]
fn under_auth_patroni_needs_a_nameless_certificate_and_a_password() {
    let project = Project::with(AUTH);
    project.refuses("patroni --client app", "--empty-cn");
    project.refuses("patroni --client patroni --user root", "gives root none");
    let block = &project.documents("patroni --client patroni")[0]["etcd3"];
    assert_eq!((&block["username"], &block["password"]), (&json!("patroni"), &Value::Null));
    let block = &project.documents("patroni --client patroni --with-password")[0]["etcd3"];
    assert_eq!(block["password"], PASSWORD);
    assert!(project.export("kubeadm --client app", 0).1.contains("auth.users does not declare"));
}

#[test]
fn helm_needs_no_inventory_and_repeats_itself() {
    let project = Project::empty();
    project.documents("helm --only values");
    assert!(!project.path("pki").exists());

    let flags = "helm --release kv -n shop";
    let [secret, values] = &project.documents(flags)[..] else { panic!("not two documents") };
    assert_eq!(secret["metadata"], json!({"name": "kv-etcd-tls", "namespace": "shop"}));
    assert_eq!(values["fullnameOverride"], "kv-etcd");
    assert_eq!(values["auth"]["rbac"]["existingSecret"], Value::Null);
    for side in [&values["auth"]["client"], &values["auth"]["peer"]] {
        assert_eq!(side["existingSecret"], secret["metadata"]["name"]);
        let [ca, cert, key] = ["caFilename", "certFilename", "certKeyFilename"]
            .map(|value| data(secret, side[value].as_str().unwrap()));
        assert!(signer(&cert, &ca).is_some() && key_matches(&cert, &key));
    }

    let wider = &project.documents(&format!("{flags} --san kv.example.com --empty-cn"))[0];
    assert_eq!(data(wider, "ca.crt"), data(secret, "ca.crt"));
    let leaf = inspect(&data(wider, "cert.pem")).unwrap().remove(0);
    assert!(leaf.common_name.is_empty());
    assert!(leaf.sans.iter().any(|name| name.to_string() == "kv.example.com"));
    project.refuses("helm --release 1st", "--fullname");
}

#[test]
fn helm_takes_a_clusters_ca_or_a_password_only_when_told_to() {
    let project = Project::with("auth: {root_password: {env: PASSWORD}}");
    let prod = fs::read_to_string(project.path("pki/prod/ca.pem")).unwrap();
    let is_prods = |secret: &Value| signer(&data(secret, "cert.pem"), &prod).is_some();
    let [secret] = &project.documents("helm --only secrets")[..] else { panic!("not one Secret") };
    assert!(!is_prods(secret));
    assert!(is_prods(&project.documents("helm --ca-dir pki/prod")[0]));
    assert!(project.export("helm --ca-dir pki/prod", 0).1.contains("gives access too"));

    let [_, root, values] = &project.documents("helm --root-password-env PASSWORD")[..] else {
        panic!("not three documents")
    };
    let rbac = &values["auth"]["rbac"];
    assert_eq!(rbac["existingSecret"], root["metadata"]["name"]);
    assert_eq!(data(root, rbac["existingSecretPasswordKey"].as_str().unwrap()), PASSWORD);
    project.refuses("helm --root-password-file nowhere", "nowhere cannot be read");
}
