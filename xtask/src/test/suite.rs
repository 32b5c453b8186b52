//! Finding the end-to-end suites and what they need.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use mooring_lab::servers::Server;

/// The module of a suite whose tests run only with `--before-release`.
pub const BEFORE_RELEASE: &str = "before_release";

pub struct Suite {
    pub name: String,
    pub needs: Vec<Server>,
    pub has_release_checks: bool,
}

/// Every `NAME.rs` and `NAME/main.rs` in `dir`, by name.
pub fn discover(dir: &Path) -> Result<Vec<Suite>> {
    let mut suites = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let source = if path.is_dir() { path.join("main.rs") } else { path.clone() };
        if source.is_file() && source.extension().is_some_and(|extension| extension == "rs") {
            let needs = needs(&fs::read_to_string(&source)?).with_context(|| source.display().to_string())?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let has_release_checks = path.join(BEFORE_RELEASE).with_extension("rs").is_file();
            suites.push(Suite { name, needs, has_release_checks });
        }
    }
    suites.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(suites)
}

/// The servers that lines such as `//! needs: kubernetes, moto` name.
fn needs(source: &str) -> Result<Vec<Server>> {
    let lists = source.lines().filter_map(|line| {
        let (key, list) = line.strip_prefix("//!")?.split_once(':')?;
        key.trim().eq_ignore_ascii_case("needs").then_some(list)
    });
    lists.flat_map(|list| list.split([',', ' ', '.'])).filter(|name| !name.is_empty()).map(str::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suites_are_found_as_files_and_as_folders() {
        let dir = tempfile::tempdir().unwrap();
        for folder in ["folder", "support"] {
            fs::create_dir(dir.path().join(folder)).unwrap();
        }
        fs::write(dir.path().join("plain.rs"), "//! No servers.\n").unwrap();
        fs::write(dir.path().join("folder/main.rs"), "//! A suite.\r\n//! Needs: Kubernetes.\r\n").unwrap();
        fs::write(dir.path().join("support/mod.rs"), "").unwrap();

        let found: Vec<_> = discover(dir.path()).unwrap().into_iter().map(|suite| (suite.name, suite.needs)).collect();
        assert_eq!(found, [("folder".to_owned(), vec![Server::Kubernetes]), ("plain".to_owned(), vec![])]);
    }

    #[test]
    fn a_misspelt_server_is_an_error_that_lists_the_real_ones() {
        let error = needs("//! needs: kubernets").unwrap_err().to_string();
        assert!(error.contains("kubernets") && error.contains("kubernetes"), "{error}");
    }
}
