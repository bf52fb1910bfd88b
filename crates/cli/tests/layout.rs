//! In every crate, folders depend on each other in one direction.

#![cfg(test)]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

type Names = Vec<String>;

/// What one file of source declares and mentions.
#[derive(Default)]
struct Module {
    children: Names,
    items: Names,
    /// Each `use`: the name that it brings in, or `*`, and from where.
    imports: Vec<(String, Names)>,
    /// Whatever its code and its private imports name. A re-export alone is no dependency.
    mentions: Vec<Names>,
}

impl Module {
    fn import(&mut self, mut path: Names, tree: &UseTree, is_private: bool) {
        let (name, last) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.import(path, &inner.tree, is_private);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(path.clone(), tree, is_private));
            }
            UseTree::Name(leaf) => (leaf.ident.to_string(), Some(&leaf.ident)),
            UseTree::Rename(leaf) => (leaf.rename.to_string(), Some(&leaf.ident)),
            UseTree::Glob(_) => ("*".to_owned(), None),
        };
        path.extend(last.map(ToString::to_string));
        if is_private {
            self.mentions.push(path.clone());
        }
        self.imports.push((name, path));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            // Tests may use anything.
            Item::Mod(module) if module.ident == "tests" => return,
            Item::Mod(module) if module.content.is_none() => {
                return self.children.push(module.ident.to_string());
            }
            Item::Use(import) => {
                let is_private = matches!(import.vis, syn::Visibility::Inherited);
                return self.import(Names::new(), &import.tree, is_private);
            }
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.items.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

/// The modules of a crate, by their path from its root.
#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn read(&mut self, source: &Path, at: Names) {
        let folder = source.join(at.join("/"));
        let files = ["lib.rs", "main.rs", "mod.rs"].map(|name| folder.join(name));
        let file = files.into_iter().find(|file| file.exists());
        let text = fs::read_to_string(file.unwrap_or(folder.with_extension("rs"))).unwrap();
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text).unwrap());
        for child in &module.children {
            self.read(source, [&at[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(at, module);
    }

    /// The module that declares what `path` means in the module `at`, through any re-exports.
    fn home(&self, at: &[String], path: &[String], depth: u8) -> Option<Names> {
        let Some((first, rest)) = path.split_first() else { return Some(at.to_vec()) };
        let (module, depth) = (&self.0[at], depth.checked_sub(1)?);
        match first.as_str() {
            "crate" => self.home(&[], rest, depth),
            "super" => self.home(at.split_last()?.1, rest, depth),
            "self" => self.home(at, rest, depth),
            _ if module.children.contains(first) => {
                let child = [at, &path[..1]].concat();
                // What a macro declares is not seen here, and counts as the folder's own.
                self.home(&child, rest, depth).or(Some(child))
            }
            _ if module.items.contains(first) => Some(at.to_vec()),
            _ => module.imports.iter().find_map(|(name, from)| {
                if name == first {
                    return self.home(at, &[&from[..], rest].concat(), depth);
                }
                let inner = (name == "*").then(|| self.home(at, from, depth))??;
                self.home(&inner, path, depth.min(3))
            }),
        }
    }

    /// The circles among the entries of one folder that pass through a folder inside it.
    fn circles_in(&self, folder: &[String]) -> Vec<String> {
        let entry = |module: &[String]| {
            let inside = module.strip_prefix(folder)?;
            Some([folder, inside.get(..1).unwrap_or_default()].concat())
        };
        let (mut graph, mut nodes) = (DiGraph::new(), BTreeMap::new());
        for (at, module) in &self.0 {
            let Some(from) = entry(at) else { continue };
            // A lone name is a local one, or has its `use`.
            for path in module.mentions.iter().filter(|path| path.len() > 1) {
                let Some(to) = self.home(at, path, 16).and_then(|home| entry(&home)) else {
                    continue;
                };
                let [a, b] = [from.clone(), to]
                    .map(|end| *nodes.entry(end.clone()).or_insert_with(|| graph.add_node(end)));
                if a != b {
                    graph.update_edge(a, b, format!("{} uses {}", at.join("/"), path.join("::")));
                }
            }
        }
        let is_folder = |entry: &Names| entry != folder && !self.0[entry].children.is_empty();
        let mut circles = tarjan_scc(&graph);
        circles.retain(|circle| {
            circle.len() > 1 && circle.iter().any(|node| is_folder(&graph[*node]))
        });
        let edges = graph.raw_edges().iter().filter(|edge| {
            circles
                .iter()
                .any(|circle| circle.contains(&edge.source()) && circle.contains(&edge.target()))
        });
        edges.map(|edge| edge.weight.clone()).collect()
    }
}

/// One import for each pair of entries on a circle.
fn circles(source: &Path) -> Vec<String> {
    let mut modules = Crate::default();
    modules.read(source, Names::new());
    modules.0.keys().flat_map(|folder| modules.circles_in(folder)).collect()
}

#[test]
fn no_circle_of_imports_crosses_a_folder() {
    let crates = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
    let sources = crates.map(|entry| entry.unwrap().path().join("src"));
    let mut found: BTreeMap<_, _> =
        sources.map(|source| (source.clone(), circles(&source))).collect();
    found.retain(|_, imports| !imports.is_empty());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_behind_a_re_export() {
    let source = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(source.path().join(name), text).unwrap();
    fs::create_dir(source.path().join("low")).unwrap();
    write("lib.rs", "mod high; mod low; pub use high::*;");
    write("high.rs", "use crate::low::Fact; pub struct Step(Fact);");
    write("low/mod.rs", "mod fact; pub use fact::Fact;");
    write("low/fact.rs", "pub struct Fact;");
    assert_eq!(circles(source.path()), Names::new());
    write("low/fact.rs", "pub struct Fact(Box<crate::Step>);");
    assert_eq!(circles(source.path()), ["high uses crate::low::Fact", "low/fact uses crate::Step"]);
}
