//! Writes the image: an OCI layout in a tar file, which also has the index that older versions of Docker look for.
//!
//! The `Containerfile` makes the same files and settings, so change the two together. Nothing here depends on the
//! time, the user or a compressor, so one binary always gives the same bytes.

use std::fmt;

use anyhow::{Context, Result, ensure};
use mooring_lab::tools::sha256;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

const STOCK_PROVIDERS: [&str; 3] = ["aws", "openstack", "vsphere"];
const USER: u32 = 65532;
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// A name with its registry and tag, which every engine then stores unchanged.
#[derive(Clone, Debug)]
pub struct Name {
    repository: String,
    tag: String,
}

impl Name {
    pub fn parse(text: &str) -> Result<Self> {
        const FIX: &str = "write REGISTRY/NAME:TAG, as in registry.example.com/mooring:1.0, with NAME in lower case";
        let (registry, rest) = text.split_once('/').context(FIX)?;
        let (path, tag) = rest.split_once(':').context(FIX)?;
        let is_word = |word: &str, marks: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let is_host = is_word(registry, ".-:") && (registry == "localhost" || registry.contains(['.', ':']));
        let is_path = path == path.to_lowercase() && path.split('/').all(|part| is_word(part, "._-"));
        ensure!(is_host && is_path && is_word(tag, "._-") && tag.len() <= 128, FIX);
        Ok(Self { repository: format!("{registry}/{path}"), tag: tag.to_owned() })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.repository, self.tag)
    }
}

pub struct Image {
    pub archive: Vec<u8>,
    /// Of the manifest.
    pub digest: String,
}

pub fn build(binary: &[u8], architecture: &str, name: &Name) -> Result<Image> {
    of_layer(&file_system(binary)?, architecture, name)
}

pub fn of_layer(layer: &[u8], architecture: &str, name: &Name) -> Result<Image> {
    let mut archive = Tar::new();
    archive.folders(&["blobs/", "blobs/sha256/"])?;
    let layer = archive.blob("application/vnd.oci.image.layer.v1.tar", layer)?;
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "created": "1970-01-01T00:00:00Z",
        "config": {
            "Entrypoint": ["/bin/mooring"],
            "Env": ["PATH=/bin"],
            // By number, so that a kubelet can verify runAsNonRoot.
            "User": format!("{USER}:{USER}"),
            "Labels": {
                "org.opencontainers.image.title": "Mooring",
                "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
                "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
            },
        },
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        "history": [{"created": "1970-01-01T00:00:00Z", "created_by": "cargo xtask dist"}],
    });
    let config = archive.blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [layer]});
    let mut manifest = archive.blob(MANIFEST_TYPE, manifest.to_string().as_bytes())?;
    manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
    manifest["annotations"] =
        json!({"io.containerd.image.name": name.to_string(), "org.opencontainers.image.ref.name": name.tag});

    let index =
        json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [manifest]});
    let docker = json!([{"Config": path_of(&config), "RepoTags": [name.to_string()], "Layers": [path_of(&layer)]}]);
    let layout = json!({"imageLayoutVersion": "1.0.0"});
    for (path, contents) in [("index.json", index), ("manifest.json", docker), ("oci-layout", layout)] {
        archive.file(path, 0o644, contents.to_string().as_bytes())?;
    }
    Ok(Image { archive: archive.0.into_inner()?, digest: digest_of(&manifest).to_owned() })
}

/// There are no CA certificates: the binary has its own, and prefers any that are mounted.
pub fn file_system(binary: &[u8]) -> Result<Vec<u8>> {
    let mut layer = Tar::new();
    layer.folders(&["bin/", "etc/"])?;
    layer.file("bin/mooring", 0o755, binary)?;
    for provider in STOCK_PROVIDERS {
        let path = format!("bin/{provider}-cloud-controller-manager");
        layer.0.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, "mooring")?;
    }
    layer.file("etc/passwd", 0o644, include_bytes!("../../../deploy/image/etc/passwd"))?;
    layer.file("etc/group", 0o644, include_bytes!("../../../deploy/image/etc/group"))?;
    layer.file("etc/nsswitch.conf", 0o644, include_bytes!("../../../deploy/image/etc/nsswitch.conf"))?;
    layer.file("LICENSE", 0o644, include_bytes!("../../../LICENSE"))?;
    Ok(layer.0.into_inner()?)
}

fn digest_of(descriptor: &Value) -> &str {
    descriptor["digest"].as_str().unwrap_or_default()
}

fn path_of(descriptor: &Value) -> String {
    format!("blobs/{}", digest_of(descriptor).replace(':', "/"))
}

struct Tar(Builder<Vec<u8>>);

impl Tar {
    fn new() -> Self {
        Self(Builder::new(Vec::new()))
    }

    fn folders(&mut self, paths: &[&str]) -> Result<()> {
        for path in paths {
            self.0.append_data(&mut header(EntryType::Directory, 0o755, 0), path, std::io::empty())?;
        }
        Ok(())
    }

    fn file(&mut self, path: &str, mode: u32, contents: &[u8]) -> Result<()> {
        Ok(self.0.append_data(&mut header(EntryType::Regular, mode, contents.len()), path, contents)?)
    }

    /// Stores `contents` under its digest, and returns its descriptor.
    fn blob(&mut self, media_type: &str, contents: &[u8]) -> Result<Value> {
        let digest = format!("sha256:{}", sha256(contents));
        let descriptor = json!({"mediaType": media_type, "digest": digest, "size": contents.len()});
        self.file(&path_of(&descriptor), 0o644, contents)?;
        Ok(descriptor)
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn both_indexes_lead_to_a_non_root_image_with_the_binary_under_every_stock_path() {
        let image = build(b"a program", "amd64", &Name::parse("localhost:5000/a/mooring:v1").unwrap()).unwrap();
        let dir = tempfile::tempdir().unwrap();
        tar::Archive::new(&image.archive[..]).unpack(dir.path()).unwrap();
        let read = |path: &str| fs::read(dir.path().join(path)).unwrap();
        let json = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap();
        let blob = |descriptor: &Value| {
            let bytes = read(&path_of(descriptor));
            assert_eq!(descriptor["digest"], format!("sha256:{}", sha256(&bytes)));
            assert_eq!(descriptor["size"], bytes.len());
            bytes
        };

        let listed = &json(read("index.json"))["manifests"][0];
        assert_eq!(listed["digest"], image.digest);
        let manifest = json(blob(listed));
        assert_eq!(json(blob(&manifest["config"]))["config"]["User"], "65532:65532");
        let (config, layer) = (path_of(&manifest["config"]), path_of(&manifest["layers"][0]));
        let docker = json!([{"Config": config, "Layers": [layer], "RepoTags": ["localhost:5000/a/mooring:v1"]}]);
        assert_eq!(json(read("manifest.json")), docker);

        tar::Archive::new(&blob(&manifest["layers"][0])[..]).unpack(dir.path().join("root")).unwrap();
        for provider in ["aws", "openstack", "vsphere"] {
            assert_eq!(read(&format!("root/bin/{provider}-cloud-controller-manager")), b"a program");
        }
    }

    #[test]
    fn a_name_that_an_engine_would_change_or_refuse_is_refused() {
        for name in ["mooring:1", "team/mooring:1", "a.example/mooring", "a.example/Mooring:1", "a.example/m:1 "] {
            assert!(Name::parse(name).is_err(), "{name}");
        }
    }
}
