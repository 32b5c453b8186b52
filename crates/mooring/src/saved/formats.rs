//! Recognises a saved file by its content, and hands it to its reader.

use mooring_cloud::{Context, Listing, SavedFormat};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source, yaml};

use super::objects::SavedObjects;
use crate::providers::{self, ProviderName};

pub const NODES_COMMAND: &str = "kubectl get nodes,services --all-namespaces -o json";
const OTHER_FILES: &str = "A cloud config goes after --cloud-config, and a policy after --policy";
const ONLY_OUTPUT: &str = "save the command's whole output, and nothing else";

/// JSON adds quotes and brackets to YAML, but only aliases could make it this many times as long.
const JSON_GROWTH_LIMIT: usize = 3;
/// kubectl puts `apiVersion` first, and the API server second.
const HEAD: usize = 200;

pub enum Content {
    Objects(SavedObjects),
    Listing(ProviderName, Listing),
    Inventory,
    Host(Vec<Machine>),
}

pub fn read_content(source: &Source, context: &Context) -> Result<Content, Diagnostic> {
    let text = source.text().trim_start();
    if text.is_empty() {
        return Err(source.error("the file is empty", give_a_known_format()));
    }
    let is_json = opens_json(text);
    let head = &text[..text.floor_char_boundary(HEAD)];
    if is_json && head.contains("\"apiVersion\"") {
        return SavedObjects::read(source, NODES_COMMAND).map(Content::Objects);
    }
    if !is_json && has_top_level_key(text, "apiVersion") {
        let json = yaml_as_json(source).ok_or_else(|| yaml_fault(source, "items"))?;
        return SavedObjects::read(&json, NODES_COMMAND).map(Content::Objects);
    }
    // A cloud's reply may hold the word anywhere, but an inventory in JSON has it as one of its first keys.
    let may_be_inventory = has_machines_key(if is_json { head } else { text });
    if !is_json
        && !may_be_inventory
        && let Some(lines_before) = source.text().lines().position(opens_json)
    {
        let problem = format!("there is other text before the JSON, which starts on line {}", lines_before + 1);
        return Err(source.error(problem, ONLY_OUTPUT).at_line(1));
    }
    if !is_json && has_top_level_key(text, "machines") {
        return Ok(Content::Inventory);
    }
    if !is_json && let Some(content) = yaml_as_json(source).and_then(|json| read_machines(&json, context)) {
        return content;
    }
    let mut yaml_keys = cloud_formats().into_iter().filter_map(|(_, format)| format.yaml_key);
    if !is_json && let Some(key) = yaml_keys.find(|key| has_top_level_key(text, key)) {
        yaml::Node::parse_streaming(source, key, |_| Ok(()))?;
    }
    if let Some(content) = read_machines(source, context) {
        return content;
    }
    if may_be_inventory {
        return Ok(Content::Inventory);
    }
    // A tool such as jq may have put the keys in another order.
    if is_json && text.contains("\"apiVersion\"") {
        return SavedObjects::read(source, NODES_COMMAND).map(Content::Objects);
    }
    Err(match serde_json::from_str::<serde::de::IgnoredAny>(source.text()) {
        Err(error) if is_json => source.error("it is not valid JSON", ONLY_OUTPUT).at_line(error.line()),
        _ if text.starts_with("NAME ") => {
            source.error("this is a table of kubectl's", format!("save: {NODES_COMMAND}"))
        }
        _ => source.error("the format is not recognised", format!("{}. {OTHER_FILES}", give_a_known_format())),
    })
}

/// Our own reader names the line and the fix of a slip in the YAML.
fn yaml_fault(source: &Source, list_key: &str) -> Diagnostic {
    let fault = yaml::Node::parse_streaming(source, list_key, |_| Ok(())).err();
    fault.unwrap_or_else(|| source.error("the YAML cannot be read", format!("save: {NODES_COMMAND}")))
}

fn has_top_level_key(text: &str, key: &str) -> bool {
    text.lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')))
}

/// In the order in which they are tried.
fn cloud_formats() -> Vec<(ProviderName, SavedFormat)> {
    let mut formats: Vec<_> =
        providers::all().filter_map(|name| Some((name, name.descriptor().saved_format()?))).collect();
    formats.sort_by_key(|(_, format)| !format.is_recognised_by_structure);
    formats
}

fn read_machines(source: &Source, context: &Context) -> Option<Result<Content, Diagnostic>> {
    let opening_key = source.text().split('"').nth(1);
    let mut formats = cloud_formats();
    formats.sort_by_key(|(_, format)| format.opening_key.is_none() || format.opening_key != opening_key);
    let of_a_cloud = formats.into_iter().find_map(|(provider, format)| {
        Some((format.read)(source, context)?.map(|listing| Content::Listing(provider, listing)))
    });
    of_a_cloud.or_else(|| Some(mooring_host::read_snapshot(source, context)?.map(Content::Host)))
}

/// What lists a cluster's machines, worded to follow "give".
pub fn listing_commands() -> String {
    let mut commands: Vec<String> = cloud_formats().iter().map(|(_, format)| format!("`{}`", format.command)).collect();
    let last = commands.pop().unwrap_or_default();
    format!("an inventory, or the output of {} or {last}", commands.join(", "))
}

/// The fix for a file that is in none of the formats.
fn give_a_known_format() -> String {
    format!("give {}; for Nodes, of `{NODES_COMMAND}`; or for one host, of `ip addr`", listing_commands())
}

/// The CLIs' YAML has the shape of their JSON, so one reader serves both. Keys keep their order, which is Nova's only
/// record of attach order. `None` if the text is not YAML.
fn yaml_as_json(source: &Source) -> Option<Source> {
    let mut options = serde_saphyr::Options::default();
    // The file's size is limited already, and the buffer limits what aliases expand to.
    options.budget = None;
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    let mut buffer = vec![0; source.size() * JSON_GROWTH_LIMIT];
    let mut json = std::io::Cursor::new(buffer.as_mut_slice());
    serde_saphyr::with_deserializer_from_str_with_options(source.text(), options, |yaml| {
        serde_transcode::transcode(yaml, &mut serde_json::Serializer::new(&mut json)).map_err(serde::de::Error::custom)
    })
    .ok()?;
    let length = usize::try_from(json.position()).ok()?;
    buffer.truncate(length);
    Some(Source::new(format!("{} (as JSON)", source.name()), buffer))
}

fn has_machines_key(text: &str) -> bool {
    let mut keys = text.split_inclusive(':').filter_map(|part| part.strip_suffix(':'));
    keys.any(|key| {
        let last_word = key.trim_end_matches(['"', '\'', ' ']).rsplit(|c: char| !c.is_alphanumeric()).next();
        last_word.is_some_and(|word| word.eq_ignore_ascii_case("machines"))
    })
}

/// An INI file starts with a bracket too, as in `[Global]`.
fn opens_json(text: &str) -> bool {
    text.starts_with('{') || text.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
}
