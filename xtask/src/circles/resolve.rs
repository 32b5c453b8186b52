//! Follows each path to the module that defines its item.

use std::collections::{BTreeMap, BTreeSet};

use super::modules::{ModulePath, Modules};

/// For each module, the modules that it imports from, and the names of the items.
pub type Imports = BTreeMap<ModulePath, BTreeMap<ModulePath, BTreeSet<String>>>;

enum Target {
    Module(ModulePath),
    Item { module: ModulePath, name: String },
}

pub fn imports(modules: &Modules) -> Imports {
    let mut resolver = Resolver { modules, under_way: BTreeSet::new() };
    let mut imports = Imports::new();
    for (importer, module) in modules {
        let mut add = |source: ModulePath, name: String| {
            if source != *importer {
                imports.entry(importer.clone()).or_default().entry(source).or_default().insert(name);
            }
        };
        for path in &module.paths {
            // A module's name alone imports nothing. What is reached through it counts where it is named.
            if let Some(Target::Item { module, name }) = resolver.resolve(importer, path) {
                add(module, name);
            }
        }
        for glob in &module.globs {
            match resolver.resolve(importer, glob) {
                Some(Target::Module(module)) => add(module, "*".to_owned()),
                Some(Target::Item { module, name }) => add(module, name),
                None => {}
            }
        }
    }
    imports
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The names that are being looked up. Without this, `use time::time` would be followed for ever.
    under_way: BTreeSet<(ModulePath, String)>,
}

impl Resolver<'_> {
    /// `None` if the path leads out of the crate.
    fn resolve(&mut self, from: &ModulePath, path: &[String]) -> Option<Target> {
        let mut module = from.clone();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => module.truncate(1),
                "super" => module.truncate(module.len().saturating_sub(1)),
                "self" => {}
                name => match self.look_up(&module, name, index + 1 == path.len())? {
                    Target::Module(inner) => module = inner,
                    // What follows an item is its variant or method.
                    item @ Target::Item { .. } => return Some(item),
                },
            }
        }
        Some(Target::Module(module))
    }

    /// A module and a function may share a name. Only at the end of a path can the function be meant.
    fn look_up(&mut self, module: &ModulePath, name: &str, ends_path: bool) -> Option<Target> {
        let child = [&module[..], &[name.to_owned()]].concat();
        let child = self.modules.contains_key(&child).then_some(Target::Module(child));
        if child.is_some() && !ends_path {
            return child;
        }
        if self.modules.get(module)?.defined.contains(name) {
            return Some(Target::Item { module: module.clone(), name: name.to_owned() });
        }
        let key = (module.clone(), name.to_owned());
        if !self.under_way.insert(key.clone()) {
            return child;
        }
        let imported = self.look_up_import(module, name, ends_path);
        self.under_way.remove(&key);
        imported.or(child)
    }

    fn look_up_import(&mut self, module: &ModulePath, name: &str, ends_path: bool) -> Option<Target> {
        let contents = self.modules.get(module)?;
        if let Some(path) = contents.aliases.get(name) {
            return self.resolve(module, path);
        }
        contents.globs.iter().find_map(|glob| match self.resolve(module, glob)? {
            Target::Module(source) => self.look_up(&source, name, ends_path),
            Target::Item { .. } => None,
        })
    }
}
