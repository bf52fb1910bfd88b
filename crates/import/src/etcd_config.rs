//! The file that etcd's `--config-file` names.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use provision_inventory::Error;
use provision_inventory::input::Document;

use crate::node::{Node, Shape};
use crate::notes::Notes;
use crate::yaml;

/// Its values, under the names that they have as flags.
pub fn etcd_config(name: &str, text: &str) -> Result<BTreeMap<String, String>, Error> {
    let document = Rc::new(Document::decode(name, text.as_bytes())?);
    let trees = yaml::load(&document, &mut Notes::default())?;
    let mut flags = BTreeMap::new();
    let Some(tree) = trees.first() else { return Ok(flags) };
    for (key, node) in tree.entries("etcd's configuration")?.iter() {
        let prefix = match key.as_str() {
            "client-transport-security" => "",
            "peer-transport-security" => "peer-",
            _ => {
                flags.extend(value(node).map(|value| (key.clone(), value)));
                continue;
            }
        };
        for (key, node) in node.entries(key)?.iter() {
            let middle = if key.starts_with("allowed-") { "cert-" } else { "" };
            flags.extend(value(node).map(|value| (format!("{prefix}{middle}{key}"), value)));
        }
    }
    Ok(flags)
}

fn value(node: &Node) -> Option<String> {
    match &node.shape {
        Shape::List(items) => Some(items.iter().filter_map(Node::text).join(",")),
        _ => node.text().map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sections_and_lists_become_flags() {
        let text = "name: 'a'\nwal-dir:\ncipher-suites: [X, Y]\n\
                    client-transport-security: {cert-file: /c}\n\
                    peer-transport-security: {client-cert-auth: true, allowed-cn: p}\n";
        let flags = super::etcd_config("etcd.yml", text).unwrap();
        let flags: Vec<_> = flags.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(
            flags.join(" "),
            "cert-file=/c cipher-suites=X,Y name=a peer-cert-allowed-cn=p peer-client-cert-auth=true"
        );
    }
}
