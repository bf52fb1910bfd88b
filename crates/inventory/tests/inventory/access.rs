//! Which files an inventory can make us read.

use std::os::unix::fs::symlink;

use super::*;

fn with_template(name: &str) -> Site {
    Site::new(&format!("tasks: [{{id: x, file: {{path: /x, template: '{name}'}}}}]"))
}

#[test]
fn a_strangers_playbook_stays_in_its_folder() {
    let outside = Site::new("");
    outside.write("private", "text");
    let private = outside.path("private");
    let neighbour = outside.0.path().file_name().unwrap().to_str().unwrap();
    let upwards = format!("../{neighbour}/private");
    for name in [private.to_str().unwrap(), &upwards, "link", "folder/private", ".git/config"] {
        let site = with_template(name);
        symlink(&private, site.path("link")).unwrap();
        symlink(outside.0.path(), site.path("folder")).unwrap();
        site.write(".git/config", "text");
        assert!(site.load(Access::Anywhere).is_ok(), "{name}");
        assert!(site.fault(Access::InventoryFolder).contains("outside the inventory's"), "{name}");

        site.write(
            "site.yaml",
            format!("tasks: [{{id: x, binary: {{path: /x, source: '{name}'}}}}]"),
        );
        assert!(site.fault(Access::InventoryFolder).contains("outside the inventory's"), "{name}");
    }
}

#[test]
fn a_strangers_inventory_or_playbook_cannot_be_a_link_that_leads_out() {
    let outside = Site::new("tasks: []");
    for name in ["cluster.yaml", "site.yaml"] {
        let site = Site::new("tasks: []");
        fs::remove_file(site.path(name)).unwrap();
        symlink(outside.path(name), site.path(name)).unwrap();
        assert!(site.load(Access::Anywhere).is_ok());
        assert!(site.fault(Access::InventoryFolder).contains("outside the inventory's"), "{name}");
    }
}

#[test]
fn a_link_within_the_folder_is_followed() {
    let site = with_template("link");
    site.write("files/motd", "text");
    symlink("files/motd", site.path("link")).unwrap();
    assert_eq!(site.load(Access::InventoryFolder), Ok(site.load(Access::Anywhere).unwrap()));
}

#[test]
fn secrets_do_not_get_into_plans_as_templates() {
    let site = with_template("sudo");
    site.write("sudo", "hunter2");
    let ssh = "ssh: {sudo_password: {file: ./sudo}}";
    site.write("cluster.yaml", format!("{HEAD}{MEMBERS}playbooks: [site.yaml]\n{ssh}"));
    assert!(site.fault(Access::Anywhere).contains("names it as a secret"));

    let site = with_template("key.pem");
    site.write("key.pem", "-----BEGIN PRIVATE KEY-----\n");
    assert!(site.fault(Access::Anywhere).contains("holds a private key"));
}

#[test]
fn only_regular_files_are_read() {
    assert!(with_template("/dev/null").fault(Access::Anywhere).contains("not a regular file"));
}
