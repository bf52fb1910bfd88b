//! Which files an inventory can make us read.

use std::os::unix::fs::symlink;

use super::*;

fn with_template(name: &str) -> Folder {
    Folder::new(&format!("tasks: [{{id: x, file: {{path: /x, template: '{name}'}}}}]"))
}

#[test]
fn a_strangers_playbook_stays_in_its_folder() {
    let outside = Folder::new("");
    outside.write("private", "text");
    let private = outside.path("private");
    let neighbour = outside.0.path().file_name().unwrap().to_str().unwrap();
    let upwards = format!("../{neighbour}/private");
    for name in [private.to_str().unwrap(), &upwards, "link", "folder/private", ".git/config"] {
        let folder = with_template(name);
        symlink(&private, folder.path("link")).unwrap();
        symlink(outside.0.path(), folder.path("folder")).unwrap();
        folder.write(".git/config", "text");
        assert!(folder.load(Access::Anywhere).is_ok(), "{name}");
        assert!(
            folder.fault(Access::InventoryFolder).contains("outside the inventory's"),
            "{name}"
        );

        folder.write(
            "site.yaml",
            format!("tasks: [{{id: x, binary: {{path: /x, source: '{name}'}}}}]"),
        );
        assert!(
            folder.fault(Access::InventoryFolder).contains("outside the inventory's"),
            "{name}"
        );
    }
}

#[test]
fn a_strangers_inventory_or_playbook_cannot_be_a_link_that_leads_out() {
    let outside = Folder::new("tasks: []");
    for name in ["cluster.yaml", "site.yaml"] {
        let folder = Folder::new("tasks: []");
        fs::remove_file(folder.path(name)).unwrap();
        symlink(outside.path(name), folder.path(name)).unwrap();
        assert!(folder.load(Access::Anywhere).is_ok());
        assert!(
            folder.fault(Access::InventoryFolder).contains("outside the inventory's"),
            "{name}"
        );
    }
}

#[test]
fn a_link_within_the_folder_is_followed() {
    let folder = with_template("link");
    folder.write("files/motd", "text");
    symlink("files/motd", folder.path("link")).unwrap();
    assert_eq!(folder.load(Access::InventoryFolder), Ok(folder.load(Access::Anywhere).unwrap()));
}

#[test]
fn secrets_do_not_get_into_plans_as_templates() {
    let folder = with_template("sudo");
    folder.write("sudo", "hunter2");
    let ssh = "ssh: {sudo_password: {file: ./sudo}}";
    folder.write("cluster.yaml", format!("{HEAD}{MEMBERS}playbooks: [site.yaml]\n{ssh}"));
    assert!(folder.fault(Access::Anywhere).contains("names it as a secret"));

    let folder = with_template("key.pem");
    folder.write("key.pem", "-----BEGIN PRIVATE KEY-----\n");
    assert!(folder.fault(Access::Anywhere).contains("holds a private key"));
}

#[test]
fn only_regular_files_are_read() {
    assert!(with_template("/dev/null").fault(Access::Anywhere).contains("not a regular file"));
}
