//! Reads a crate's source: what each module defines, and which paths it names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, ItemMod, UseTree};

/// A module's full path, from `crate` on.
pub type ModulePath = Vec<String>;
/// A path as the source has it, which may be relative or lead to another crate.
pub type WrittenPath = Vec<String>;
pub type Modules = BTreeMap<ModulePath, Module>;

#[derive(Default)]
pub struct Module {
    /// The names of its own items, apart from modules.
    pub defined: BTreeSet<String>,
    /// Each name that a `use` brings in, and what it stands for.
    pub aliases: BTreeMap<String, WrittenPath>,
    /// The paths before each `::*`.
    pub globs: Vec<WrittenPath>,
    /// Every path in a `use` or in code.
    pub paths: Vec<WrittenPath>,
}

pub fn read_crate(root: &Path) -> Result<Modules> {
    let mut modules = Modules::new();
    let dir = root.parent().context("a crate's root is in a folder")?;
    read_module(vec!["crate".to_owned()], &parse(root)?, dir, &mut modules)?;
    Ok(modules)
}

/// Adds a module and all those below it. The files of its children are in `dir`.
fn read_module(path: ModulePath, items: &[Item], dir: &Path, modules: &mut Modules) -> Result<()> {
    let mut module = Module::default();
    for item in items.iter().filter(|item| !is_for_tests(item)) {
        if let Item::Mod(child) = item {
            let name = child.ident.to_string();
            let child_dir = dir.join(&name);
            read_module([&path[..], &[name]].concat(), &items_of(child, &child_dir)?, &child_dir, modules)?;
        } else {
            module.defined.extend(name_of(item).map(Ident::to_string));
            module.visit_item(item);
        }
    }
    modules.insert(path, module);
    Ok(())
}

fn items_of(module: &ItemMod, dir: &Path) -> Result<Vec<Item>> {
    match &module.content {
        Some((_, items)) => Ok(items.clone()),
        None if dir.join("mod.rs").is_file() => parse(&dir.join("mod.rs")),
        None => parse(&dir.with_extension("rs")),
    }
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))?.items)
}

fn name_of(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

fn is_for_tests(item: &Item) -> bool {
    has_cfg_test(match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => return false,
    })
}

fn has_cfg_test(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|condition| condition.parse_args::<Ident>().is_ok_and(|name| name == "test"))
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(step) => self.add_use(&with(&step.ident), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Glob(_) => self.globs.push(prefix.to_vec()),
            UseTree::Rename(leaf) => self.add_alias(leaf.rename.to_string(), with(&leaf.ident)),
            UseTree::Name(leaf) => match prefix.last() {
                Some(module) if leaf.ident == "self" => self.add_alias(module.clone(), with(&leaf.ident)),
                _ => self.add_alias(leaf.ident.to_string(), with(&leaf.ident)),
            },
        }
    }

    fn add_alias(&mut self, name: String, path: WrittenPath) {
        self.paths.push(path.clone());
        self.aliases.insert(name, path);
    }

    /// A single name is a local, or else a `use` has already counted it.
    fn add_path_in_code(&mut self, path: WrittenPath) {
        if path.len() > 1 {
            self.paths.push(path);
        }
    }

    /// A macro's arguments cannot be parsed, so every run of names joined by `::` counts as a path.
    fn add_paths_in_tokens(&mut self, tokens: TokenStream) {
        let mut path = WrittenPath::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            let continues_path = colons == 2 && matches!(token, TokenTree::Ident(_));
            if !continues_path {
                self.add_path_in_code(std::mem::take(&mut path));
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_paths_in_tokens(group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
        self.add_path_in_code(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !has_cfg_test(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path_in_code(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in_tokens(call.tokens.clone());
    }
}
