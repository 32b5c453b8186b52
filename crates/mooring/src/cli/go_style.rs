//! Reshapes a stock controller's argument list into one that clap reads the way Go would.

use std::ffi::OsString;
use std::path::Path;

const STOCK_SUFFIX: &str = "-cloud-controller-manager";

/// `implied_providers` are those whose stock binary needs no `--cloud-provider`.
pub fn normalise(args: impl IntoIterator<Item = OsString>, implied_providers: &[&str]) -> Vec<OsString> {
    let mut args = args.into_iter().peekable();
    let program = args.next().unwrap_or_default();
    // An image with no entrypoint is given the binary's path as its first argument.
    let given_path = args.next_if(|arg| arg.to_str().is_some_and(is_binary_path));
    let tidied = args.map(|arg| arg.to_str().map_or_else(|| arg.clone(), |text| tidy(text).into()));
    let mut rest: Vec<OsString> = tidied.filter_map(plain_version_flag).collect();
    let called_as = given_path.as_ref().unwrap_or(&program).to_string_lossy();
    let is_top_level_flag = |flag: &str| matches!(flag, "-h" | "--help" | "-V" | "--version");
    let runs = match rest.first().map(|arg| arg.to_string_lossy()) {
        Some(first) => first.starts_with('-') && !is_top_level_flag(&first),
        None => called_as.ends_with(STOCK_SUFFIX),
    };
    if runs {
        rest.insert(0, "run".into());
        let is_called_as = |name: &&&str| Path::new(&*called_as).ends_with(format!("{name}{STOCK_SUFFIX}"));
        if let Some(name) = implied_providers.iter().find(is_called_as) {
            // It comes first, so that a flag that was given overrides it.
            rest.insert(1, format!("--cloud-provider={name}").into());
        }
    }
    [program.clone()].into_iter().chain(rest).collect()
}

/// Kubernetes' `--version` takes `true`, `raw` or `false`.
fn plain_version_flag(arg: OsString) -> Option<OsString> {
    match arg.to_str().and_then(|text| text.strip_prefix("--version=")) {
        Some("raw") => Some("--version".into()),
        Some(value) => mooring_input::parse_bool(value).map_or(Some(arg), |on| on.then(|| "--version".into())),
        None => Some(arg),
    }
}

pub fn is_binary_path(arg: &str) -> bool {
    !arg.starts_with('-')
        && (arg.ends_with(STOCK_SUFFIX)
            || Path::new(arg).ends_with("mooring")
            || Path::new(arg).ends_with("cloud-controller-manager"))
}

/// Drops quotes that no shell removed, and reads `_` in a flag's name as `-`.
fn tidy(arg: &str) -> String {
    let arg = unquote_once(arg);
    match arg.split_once('=') {
        Some((name, value)) if name.starts_with('-') => format!("{}={}", name.replace('_', "-"), unquote_once(value)),
        None if arg.starts_with("--") => arg.replace('_', "-"),
        _ => arg.to_owned(),
    }
}

/// `"a","b"` is a list of quoted items, not one quoted value.
fn unquote_once(text: &str) -> &str {
    let inner = mooring_input::unquote(text);
    let quote = text.trim().chars().next().filter(|first| matches!(first, '"' | '\''));
    if quote.is_some_and(|quote| inner.contains(quote)) { text } else { inner }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(args: &[&str]) -> String {
        let args = normalise(args.iter().map(OsString::from), &["vsphere"]);
        args[1..].iter().map(|arg| arg.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn stock_argument_lists_become_the_run_command() {
        assert_eq!(
            normalised(&["m", "--v=2", "--cluster_name=\"a_b\"", "--x", "'y'"]),
            "run --v=2 --cluster-name=a_b --x y"
        );
        assert_eq!(normalised(&["m", "/bin/openstack-cloud-controller-manager", "--v=2"]), "run --v=2");
        assert_eq!(normalised(&["/bin/vsphere-cloud-controller-manager", "-v=2"]), "run --cloud-provider=vsphere -v=2");
        assert_eq!(normalised(&["m", "--controllers=\"a\",\"b\""]), "run --controllers=\"a\",\"b\"");
    }

    #[test]
    fn version_takes_the_stock_values() {
        assert_eq!(normalised(&["m", "--version=true"]), "--version");
        assert_eq!(normalised(&["m", "--v=2", "--version=raw"]), "run --v=2 --version");
        assert_eq!(normalised(&["m", "--version=false", "--v=2"]), "run --v=2");
    }

    #[test]
    fn the_stock_vsphere_binary_needs_no_arguments() {
        assert_eq!(normalised(&["/bin/vsphere-cloud-controller-manager"]), "run --cloud-provider=vsphere");
        assert_eq!(normalised(&["mooring"]), "");
    }

    #[test]
    fn commands_and_top_level_flags_stay() {
        assert_eq!(normalised(&["m", "explain", "--from", "a_b"]), "explain --from a_b");
        assert_eq!(normalised(&["m", "--help"]), "--help");
    }
}
