//! Recognises a saved file by its content, and hands it to its reader.

use mooring_cloud::{Context, Descriptor, SavedFormat};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source, yaml};

use crate::providers;

const OTHER_FILES: &str = "A cloud config goes after --cloud-config, and a policy after --policy";
const ONLY_OUTPUT: &str = "save the command's whole output, and nothing else";

/// JSON adds quotes and brackets to YAML, but only aliases could make it this many times as long.
const JSON_GROWTH_LIMIT: usize = 3;

pub(super) fn machines(source: &Source, context: &Context) -> Result<Vec<Machine>, Diagnostic> {
    let text = source.text().trim_start();
    if text.is_empty() {
        return Err(source.error("the file is empty", give_a_known_format()));
    }
    let is_json = opens_json(text);
    // A cloud's reply may hold the word anywhere, but an inventory in JSON has it as one of its first keys.
    let may_be_inventory = has_machines_key(if is_json { &text[..text.floor_char_boundary(200)] } else { text });
    if !is_json
        && !may_be_inventory
        && let Some(lines_before) = source.text().lines().position(opens_json)
    {
        let problem = format!("there is other text before the JSON, which starts on line {}", lines_before + 1);
        return Err(source.error(problem, ONLY_OUTPUT).at_line(1));
    }
    if text.lines().any(|line| line.starts_with("machines:")) {
        return mooring_metal::read_inventory(source);
    }
    if !is_json && let Some(machines) = yaml_as_json(source).and_then(|json| read_snapshot(&json, context)) {
        return machines;
    }
    let is_top_level =
        |key: &&str| text.lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
    if let Some(key) = saved_formats().iter().filter_map(|format| format.yaml_key).find(is_top_level) {
        // Our own reader names the line and the fix of a slip in the YAML.
        yaml::Node::parse_streaming(source, key, |_| Ok(()))?;
    }
    if let Some(machines) = read_snapshot(source, context) {
        return machines;
    }
    if is_node(text) {
        let fix = "run `mooring explain NODE` against its cluster, or give the cloud's record of its machine to --from \
            and the Node's addresses to --current";
        return Err(source.error("this is a Kubernetes Node, which does not list its machine's NICs", fix));
    }
    if may_be_inventory {
        return mooring_metal::read_inventory(source);
    }
    Err(match serde_json::from_str::<serde::de::IgnoredAny>(source.text()) {
        Err(error) if is_json => source.error("it is not valid JSON", ONLY_OUTPUT).at_line(error.line()),
        _ => source.error("the format is not recognised", format!("{}. {OTHER_FILES}", give_a_known_format())),
    })
}

/// The clouds' formats and the host's, in the order in which they are tried.
fn saved_formats() -> Vec<SavedFormat> {
    let mut formats: Vec<SavedFormat> = providers::descriptors().filter_map(Descriptor::saved_format).collect();
    formats.sort_by_key(|format| !format.is_recognised_by_structure);
    formats.push(SavedFormat::new("ip addr", mooring_host::read_snapshot));
    formats
}

fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    saved_formats().iter().find_map(|format| (format.read)(source, context))
}

/// The fix for a file that is in none of the formats.
fn give_a_known_format() -> String {
    let mut commands: Vec<String> = saved_formats().iter().map(|format| format!("`{}`", format.command)).collect();
    let last = commands.pop().unwrap_or_default();
    format!("give an inventory, or the output of {} or {last}", commands.join(", "))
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

/// kubectl's YAML or JSON, of one Node or a list.
fn is_node(text: &str) -> bool {
    text.contains("apiVersion") && ["kind: Node\n", "\"kind\": \"Node\""].iter().any(|kind| text.contains(kind))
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
