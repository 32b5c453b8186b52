//! `cargo xtask circles`: finds modules of one crate that import each other.
//!
//! A module imports another if it names an item that the other defines, whether directly or through re-exports.
//! Declaring a module is no import, and code under `#[cfg(test)]` does not count. A method call names no item, so an
//! `impl` block in another module than its type goes unseen.

mod modules;
mod resolve;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mooring_lab::repository;

use self::modules::ModulePath;
use self::resolve::Imports;

pub fn run() -> Result<()> {
    let mut circles = Vec::new();
    for root in crate_roots()? {
        let name = root.strip_prefix(repository())?.display();
        circles.extend(circles_in(&root)?.iter().map(|circle| format!("{name}: {circle}")));
    }
    ensure!(
        circles.is_empty(),
        "modules import each other in a circle. Fix: move what they share to a module of its own\n{}",
        circles.join("\n")
    );
    eprintln!("No modules import each other in a circle.");
    Ok(())
}

fn crate_roots() -> Result<Vec<PathBuf>> {
    let mut packages = vec![repository().join("xtask")];
    for entry in fs::read_dir(repository().join("crates"))? {
        packages.push(entry?.path());
    }
    packages.sort();
    let roots = packages.iter().flat_map(|package| [package.join("src/lib.rs"), package.join("src/main.rs")]);
    Ok(roots.filter(|root| root.is_file()).collect())
}

/// Describes the shortest circle through each module that is in one.
fn circles_in(root: &Path) -> Result<Vec<String>> {
    let imports = resolve::imports(&modules::read_crate(root)?);
    let mut seen = BTreeSet::new();
    let mut descriptions = Vec::new();
    for circle in imports.keys().filter_map(|start| shortest_circle(&imports, start)) {
        if seen.insert(BTreeSet::from_iter(circle.clone())) {
            descriptions.push(describe(&imports, &circle));
        }
    }
    Ok(descriptions)
}

/// A breadth-first search for a route from `start` back to it. The route names `start` at both ends.
fn shortest_circle<'a>(imports: &'a Imports, start: &'a ModulePath) -> Option<Vec<&'a ModulePath>> {
    let mut routes = VecDeque::from([vec![start]]);
    let mut reached = BTreeSet::new();
    while let Some(route) = routes.pop_front() {
        for next in imports.get(*route.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&route[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if reached.insert(next) {
                routes.push_back(longer);
            }
        }
    }
    None
}

/// As in `crate::a -> crate::b (B) -> crate::a (A)`, with the items that each step imports.
fn describe(imports: &Imports, circle: &[&ModulePath]) -> String {
    let mut text = circle[0].join("::");
    for step in circle.windows(2) {
        let items = Vec::from_iter(imports[step[0]][step[1]].iter().map(String::as_str));
        text += &format!(" -> {} ({})", step[1].join("::"), items.join(", "));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn circles_of(files: &[(&str, &str)]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        circles_in(&dir.path().join("lib.rs")).unwrap()
    }

    #[test]
    fn no_modules_of_ours_import_each_other_in_a_circle() {
        if let Err(circles) = run() {
            panic!("{circles:#}");
        }
    }

    #[test]
    fn a_circle_is_found_however_the_item_is_named() {
        for import in [
            "use crate::a::A;",
            "use super::a::{self, A as Renamed};",
            "use crate::ReExported;",
            "use crate::through_glob::A;",
            "use crate::a; fn f() { a::A::new(); }",
            "fn f() { use crate::a::A; }",
            "fn f() -> Vec<crate::a::A> {}",
            "fn f() { println!(\"{}\", (crate::a::A)); }",
        ] {
            let root = "mod a; mod b; mod through_glob { pub use crate::a::*; } pub use self::a::A as ReExported;";
            let b = format!("pub struct B; {import}");
            let found = circles_of(&[("lib.rs", root), ("a.rs", "use crate::b::B; pub struct A;"), ("b/mod.rs", &b)]);
            assert_eq!(found, ["crate::a -> crate::b (B) -> crate::a (A)"], "{import}");
        }
    }

    #[test]
    fn a_parent_and_its_child_make_a_circle() {
        let parent = "mod child; const LIMIT: u8 = 1; fn f() { child::work() }";
        for (import, item) in [("use super::LIMIT;", "LIMIT"), ("use super::*;", "*")] {
            let child = format!("{import} pub fn work() {{}}");
            let found = circles_of(&[("lib.rs", "mod a;"), ("a.rs", parent), ("a/child.rs", &child)]);
            assert_eq!(found, [format!("crate::a -> crate::a::child (work) -> crate::a ({item})")]);
        }
    }

    #[test]
    fn a_longer_circle_is_named_once() {
        let root = "mod a { use crate::b::B; struct A; } mod b { use crate::c::C; struct B; }
                    mod c { use crate::a::A; struct C; }";
        assert_eq!(circles_of(&[("lib.rs", root)]), ["crate::a -> crate::b (B) -> crate::c (C) -> crate::a (A)"]);
    }

    #[test]
    fn tests_re_exports_and_other_crates_make_no_circle() {
        let root = "mod a; mod run; pub use a::A; pub use run::run; #[cfg(test)] mod no_such_file;";
        let a = "use crate::run; use time::time; pub struct A; fn f() { time::now(); }";
        let run = "pub fn run() { other::a::A; } #[cfg(test)] use crate::A; #[cfg(test)] mod tests { use crate::A; }";
        assert_eq!(circles_of(&[("lib.rs", root), ("a.rs", a), ("run.rs", run)]), [""; 0]);
    }
}
