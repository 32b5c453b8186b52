//! The ways to build and install Mooring, other than `cargo xtask dist`.
//!
//! needs: kubernetes

mod before_release;
#[path = "../../../xtask/src/dist/image.rs"]
#[allow(dead_code)]
mod image;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;

use mooring_lab::repository;
use mooring_lab::tools::sha256;
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each entry of a tar file by its path: its kind, mode, owner and link, and its contents.
fn entries(archive: &[u8]) -> BTreeMap<String, (String, Vec<u8>)> {
    let mut entries = BTreeMap::new();
    for mut entry in tar::Archive::new(archive).entries().unwrap().map(Result::unwrap) {
        let (header, mut contents) = (entry.header().clone(), Vec::new());
        entry.read_to_end(&mut contents).unwrap();
        let (kind, mode, link) = (header.entry_type(), header.mode().unwrap() & 0o7777, header.link_name().unwrap());
        let facts = format!("{kind:?} {mode:o} {}:{} {link:?}", header.uid().unwrap(), header.gid().unwrap());
        entries.insert(entry.path().unwrap().to_string_lossy().trim_end_matches('/').to_owned(), (facts, contents));
    }
    entries
}

/// What an engine makes of an image with one uncompressed layer.
#[derive(Debug, PartialEq)]
struct Contents {
    architecture: Value,
    settings: Value,
    files: BTreeMap<String, String>,
}

impl Contents {
    fn of(oci_archive: &[u8]) -> Self {
        let archive = entries(oci_archive);
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        let blob =
            |named: &Value| &archive[&format!("blobs/{}", named["digest"].as_str().unwrap().replace(':', "/"))].1;
        let manifest = json(blob(&json(&archive["index.json"].1)["manifests"][0]));
        assert_eq!(manifest["layers"].as_array().unwrap().len(), 1);
        let mut config = json(blob(&manifest["config"]));
        let files = entries(blob(&manifest["layers"][0])).into_iter();
        let files = files.map(|(path, (facts, contents))| (path, format!("{facts} {}", sha256(&contents)))).collect();
        Self { architecture: config["architecture"].take(), settings: config["config"].take(), files }
    }

    fn from_dist(binary: &[u8], architecture: &str) -> Self {
        let name = image::Name::parse("localhost/mooring:1").unwrap();
        Self::of(&image::build(binary, architecture, &name).unwrap().archive)
    }
}

#[test]
fn the_containerfile_has_the_settings_of_the_image_and_the_workspace_s_rust() {
    let text = fs::read_to_string(repository().join("Containerfile")).unwrap();
    let (builder, last_stage) = text.split_once("FROM scratch\n").unwrap();
    let values = |word| Vec::from_iter(last_stage.lines().filter_map(|line: &str| line.strip_prefix(word)));
    let labels: BTreeMap<_, _> = values("LABEL ").into_iter().filter_map(|label| label.split_once('=')).collect();
    let entrypoint: Value = serde_json::from_str(values("ENTRYPOINT ")[0]).unwrap();
    let settings =
        json!({"Entrypoint": entrypoint, "Env": values("ENV "), "User": values("USER ")[0], "Labels": labels});
    assert_eq!(settings, Contents::from_dist(b"a program", "amd64").settings);
    assert!(builder.contains(&format!("BUILDER=rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
}
