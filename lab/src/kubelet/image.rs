//! The one container image that the lab's pods run.

use anyhow::Result;
use serde_json::json;
use tar::{Builder, Header};

use crate::tools::sha256;

pub(super) const NAME: &str = "localhost/busybox:lab";

/// An archive, as `docker save` writes one, of an image that holds `/bin/busybox` and sleeps.
pub(super) fn archive(busybox: &[u8]) -> Result<Vec<u8>> {
    let layer = tar(&[("bin/busybox", busybox)])?;
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": {"Cmd": ["/bin/busybox", "sleep", "999999"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [NAME], "Layers": ["layer.tar"]}]);
    tar(&[
        ("layer.tar", &layer),
        ("config.json", config.to_string().as_bytes()),
        ("manifest.json", manifest.to_string().as_bytes()),
    ])
}

fn tar(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for &(path, contents) in files {
        let mut header = Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, path, contents)?;
    }
    Ok(archive.into_inner()?)
}
