//! The command line, and the small languages in it. The input has an argument on each line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use mooring_controller::ClusterRange;
use mooring_core::{LabelSelector, Policy, Selector, is_label_key, label_value, parse_pin};

use super::{flag_values, go_style};

pub fn flags(data: &[u8]) {
    let given: Vec<_> = data.split(|&byte| byte == b'\n').map(|arg| OsString::from_vec(arg.to_vec())).collect();
    let normalised = go_style::normalise(given.clone(), &["vsphere"]);
    assert_eq!(normalised[0], given[0]);
    assert!(normalised.len() <= given.len() + 2);
    // The first argument may be the binary's path. Of the others, those that Go and clap read alike must pass in order.
    let is_plain = |arg: &&OsString| {
        arg.to_str().is_none_or(|text| !text.contains(|c: char| "\"'_".contains(c) || c.is_whitespace()))
            && !arg.as_encoded_bytes().starts_with(b"--version=")
    };
    let mut rest = normalised.iter();
    assert!(given.iter().skip(2).filter(is_plain).all(|arg| rest.any(|kept| kept == arg)), "{normalised:?}");

    let words: Vec<String> = given.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let refusals = mooring::fuzzing::read_command(&words);
    assert!(refusals.iter().all(|refusal| !refusal.is_empty()), "{refusals:?}");

    for arg in normalised.iter().filter_map(|arg| arg.to_str()) {
        let value = arg.split_once('=').map_or(arg, |(_, value)| value);
        check_duration(value);
        if let Ok((key, value)) = flag_values::label(value) {
            assert!(is_valid_key(&key) && is_valid_value(&value), "the API server refuses {key}={value}");
        }
        if let Ok(range) = ClusterRange::parse(value) {
            assert_eq!(ClusterRange::parse(&range.to_string()), Ok(range));
        }
        let _ = Policy::default().add_prefer_flag("--node-ips", value);
    }
}

fn check_duration(text: &str) {
    let Ok(duration) = flag_values::duration(text) else { return };
    let written = format!("{}ms{}ns", duration.as_millis(), duration.subsec_nanos() % 1_000_000);
    assert_eq!(flag_values::duration(&written), Ok(duration), "{text:?} as {written}");
    assert_eq!(flag_values::period(text).is_ok(), !duration.is_zero());
}

pub fn selectors(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for line in text.lines() {
        match Selector::parse(line) {
            // Messages do not quote a name, so one that needed quotes is not shown as it was typed.
            Ok(_) if line.contains(['"', '\'']) => {}
            Ok(selector) => assert_eq!(Selector::parse(&selector.to_string()), Ok(selector)),
            Err(error) => assert!(error.fix().starts_with("write ")),
        }
        if let Ok(pins @ [_, ..]) = parse_pin(line).as_deref() {
            let written = pins.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
            assert_eq!(parse_pin(&written).ok().as_deref(), Some(pins));
        }
        assert_eq!(is_label_key(line), is_valid_key(line), "{line:?}");
        assert_eq!(label_value(line) == line, is_valid_value(line), "{line:?}");
        assert!(is_valid_value(&label_value(line)), "{line:?}");
    }

    let labels: BTreeMap<String, String> =
        text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect();
    let matches = |text: &str| Some(LabelSelector::parse(text).ok()?.matches(&labels));
    let (terms, verdicts): (Vec<_>, Vec<_>) = text.lines().filter_map(|line| Some((line, matches(line)?))).unzip();
    assert_eq!(matches(&terms.join(",")), Some(!verdicts.contains(&false)), "a comma means and");
    for (key, value) in labels.iter().filter(|(key, value)| is_valid_key(key) && is_valid_value(value)) {
        for (yes, no) in [
            (format!("{key}={value}"), format!("{key}!={value}")),
            (format!("{key} in (x,{value})"), format!("{key} notin (x,{value})")),
            (key.clone(), format!("!{key}")),
        ] {
            assert_eq!((matches(&yes), matches(&no)), (Some(true), Some(false)), "{yes}");
        }
    }
}

/// Kubernetes' rule, stated apart from the product's code.
fn is_valid_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_."))
}

fn is_valid_key(text: &str) -> bool {
    // The length is DNS's own limit, which the API server does not enforce.
    let is_dns_label =
        |part: &str| part.len() <= 63 && is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    let (domain, name) = text.split_once('/').unwrap_or(("none", text));
    domain.len() <= 253 && domain.split('.').all(is_dns_label) && !name.is_empty() && is_valid_value(name)
}

fn is_word(text: &str, is_letter: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(is_letter) && text.ends_with(is_letter) && text.chars().all(|c| is_letter(c) || inner.contains(c))
}
