//! What the unit tests share.

use std::path::Path;

use mooring_cloud::Context;

/// A context with these variables, which can never reach a metadata service.
pub(crate) fn context(vars: &[(&str, &str)]) -> Context {
    let vars = vars.iter().chain(&[("AWS_EC2_METADATA_DISABLED", "true")]);
    Context { env: vars.map(|&(name, value)| (name.into(), value.into())).collect(), ..Context::default() }
}

/// Writes a file and gives its path.
pub(crate) fn write(dir: &Path, name: &str, text: &str) -> String {
    let path = dir.join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}
