//! Saved output of `aws ec2 describe-instances`, for `--from`.

mod keys;
mod narrowed;

use std::fmt;

use mooring_cloud::{Context, ListedState, Listing, SavedFormat};
use mooring_core::Family;
use mooring_input::{Diagnostic, Record, Source, UnreadableRecord};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use crate::config::Config;
use crate::ec2::{self, DESCRIBE_INSTANCES};
use crate::instance::Instance;
use crate::translate::{Translator, Unreadable};

const SAVE_AGAIN: &str = "save it again with: aws ec2 describe-instances --output json";
const NARROWED: &str = "save it without --query: aws ec2 describe-instances --output json";
const ONE_PAGE: &str = "the listing is one page of several, and lacks it";
const LEFT_OUT: &str = "the listing lacks it, unless it is one of the records that cannot be read";
/// The CLI puts instances four levels down. Each level reads its text again, so the search has a limit.
const DEPTH_LIMIT: usize = 16;
/// Unreadable instances beyond this many are only counted.
const MOST_WARNINGS: usize = 100;

pub(crate) fn format() -> SavedFormat {
    let mut format = SavedFormat::new("aws ec2 describe-instances", read_listing, keys::search_for, keys::keys_of);
    format.yaml_key = Some("Reservations");
    format.opening_key = Some("Reservations");
    format
}

/// Reads the CLI's JSON, whole or narrowed to instances by `--query`, or the API's XML.
/// Gives `None` if the text is neither.
pub(crate) fn read_listing(source: &Source, context: &Context) -> Option<Result<Listing, Diagnostic>> {
    let text = source.text().trim_start();
    let has = |needle| text.contains(needle);
    if text.starts_with('<') && has("<DescribeInstancesResponse") {
        Some(read_with(read_xml, source, context))
    } else if text.starts_with(['{', '[']) && (has("\"Reservations\"") || has("\"InstanceId\"")) {
        Some(read_with(read_json, source, context))
    } else if text.starts_with("RESERVATIONS\t") || text.lines().take(3).any(is_yaml_or_table_heading) {
        Some(Err(source.error("this output of the AWS CLI is not JSON", SAVE_AGAIN)))
    } else {
        None
    }
}

fn is_yaml_or_table_heading(line: &str) -> bool {
    line.starts_with("Reservations:") || line.trim_matches(['|', ' ']) == "DescribeInstances"
}

/// Turns each instance into a machine as it is read, so that the file is never held as a tree.
struct Collector<'a> {
    source: &'a Source,
    translator: Translator<'a>,
    needs_ipv6: bool,
    listing: Listing,
    faults: Vec<Diagnostic>,
    faults_not_kept: usize,
}

fn read_with(
    read: fn(&mut Collector) -> Result<(), Diagnostic>,
    source: &Source,
    context: &Context,
) -> Result<Listing, Diagnostic> {
    let config = Config::read(context)?;
    let mut collector = Collector {
        source,
        translator: Translator::new(&config.rules, None),
        needs_ipv6: config.rules.families.contains(&Family::V6) && !config.rules.families_give_way,
        listing: Listing::default(),
        faults: Vec::new(),
        faults_not_kept: 0,
    };
    read(&mut collector)?;
    collector.finish(context)
}

fn read_xml(collector: &mut Collector) -> Result<(), Diagnostic> {
    let source = collector.source;
    let text = source.text().trim_start();
    let page = ec2::read_page(&DESCRIBE_INSTANCES, text.as_bytes(), Instance::read_reservation)
        .map_err(|fault| source.error(format!("the reply cannot be read: {fault}"), SAVE_AGAIN))?;
    if !page.next_token.is_empty() {
        collector.listing.incomplete = Some(ONE_PAGE);
    }
    for instance in page.items.into_iter().flatten() {
        collector.add(instance, text);
    }
    Ok(())
}

fn read_json(collector: &mut Collector) -> Result<(), Diagnostic> {
    let source = collector.source;
    // Several runs may have been appended to one file.
    for document in Deserializer::from_str(source.text()).into_iter::<&RawValue>() {
        let problem = |error: &serde_json::Error| if error.is_eof() { "is cut short" } else { "is not valid" };
        let placed = |error| source.error(format!("the JSON {}", problem(&error)), SAVE_AGAIN).at_line(error.line());
        collector.search(document.map_err(placed)?.get(), 0);
    }
    Ok(())
}

/// The keys by which an object is an instance or leads to some, in any order.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Outline<'a> {
    #[serde(borrow)]
    instance_id: Option<&'a RawValue>,
    #[serde(borrow)]
    reservations: Option<&'a RawValue>,
    #[serde(borrow)]
    instances: Option<&'a RawValue>,
    #[serde(borrow)]
    next_token: Option<&'a RawValue>,
}

impl<'a> Collector<'a> {
    /// Adds the instances in a piece of the file that is known to be valid JSON.
    fn search(&mut self, json: &'a str, depth: usize) {
        let outcome = match json.as_bytes().first() {
            _ if depth > DEPTH_LIMIT => {
                return self.leave_out(format!("the JSON is nested over {DEPTH_LIMIT} deep"), json, "");
            }
            Some(b'[') => Deserializer::from_str(json).deserialize_seq(Items { collector: self, depth: depth + 1 }),
            Some(b'{') => serde_json::from_str(json).map(|outline| self.search_object(json, &outline, depth)),
            _ => Ok(()),
        };
        if outcome.is_err() {
            self.leave_out("this record cannot be read".to_owned(), json, "");
        }
    }

    fn search_object(&mut self, json: &'a str, outline: &Outline<'a>, depth: usize) {
        if let Some(id) = outline.instance_id {
            match parse_instance(json) {
                Ok(instance) => self.add_unless_narrowed(instance, json),
                Err(fault) => {
                    self.leave_out(format!("instance {:.80} cannot be read: {fault}", id.get()), json, id.get())
                }
            }
        } else if let Some(inner) = outline.reservations.or(outline.instances) {
            // Pages may follow one another in a file, and the last has no token.
            if outline.reservations.is_some() {
                self.listing.incomplete = outline.next_token.map(|_| ONE_PAGE);
            }
            self.search(inner.get(), depth + 1);
        }
    }

    fn add_unless_narrowed(&mut self, instance: Instance, json: &'a str) {
        let missing = narrowed::missing_keys(json, self.needs_ipv6);
        if missing.is_empty() || instance.is_terminated() {
            return self.add(instance, json);
        }
        let problem = format!("instance {:.80} lacks {}", instance.instance_id, missing.join(", "));
        self.note_fault(problem, NARROWED, json, "");
    }

    /// `record` is a piece of the file that holds the instance.
    fn add(&mut self, instance: Instance, record: &'a str) {
        if instance.is_terminated() {
            return self.listing.machines.push((self.translator.outline(&instance), ListedState::Terminated));
        }
        if instance.instance_id.is_empty() {
            return self.leave_out("an instance has no id".to_owned(), record, "");
        }
        let state = instance.incompleteness().map_or(ListedState::Usable, ListedState::Unreadable);
        match self.translator.machine(&instance) {
            Ok(machine) => self.listing.machines.push((machine, state)),
            Err(fault) => {
                let (Unreadable::Address { text, .. } | Unreadable::Field { instance: text, .. }) = &fault;
                self.leave_out(fault.to_string(), record, text);
            }
        }
    }

    fn leave_out(&mut self, problem: String, record: &'a str, text: &str) {
        self.note_fault(problem, SAVE_AGAIN, record, text);
    }

    /// Notes a fault at the first line of `record` that holds `text`.
    fn note_fault(&mut self, problem: String, fix: &str, record: &'a str, text: &str) {
        if self.faults.len() == MOST_WARNINGS {
            self.faults_not_kept += 1;
            return;
        }
        let line = self.source.line_of(&record[record.find(text).unwrap_or(0)..]);
        self.faults.push(self.source.error(format!("{problem}, so it is left out"), fix).at_line(line));
    }

    fn finish(self, context: &Context) -> Result<Listing, Diagnostic> {
        let Self { source, mut listing, faults, faults_not_kept, .. } = self;
        let has_live_instance = listing.machines.iter().any(|(_, state)| *state != ListedState::Terminated);
        match faults.first() {
            Some(fault) if !has_live_instance => return Err(fault.clone()),
            Some(_) => listing.incomplete = Some(LEFT_OUT),
            None if listing.machines.is_empty() => return Err(source.error("it lists no instance", SAVE_AGAIN)),
            None => {}
        }
        faults.iter().for_each(|fault| context.warn(fault));
        if faults_not_kept > 0 {
            context.warn(&source.error(format!("{faults_not_kept} more records are left out"), SAVE_AGAIN));
        }
        Ok(listing)
    }
}

/// Searches the items of a list one by one.
struct Items<'c, 'a> {
    collector: &'c mut Collector<'a>,
    depth: usize,
}

impl<'a> Visitor<'a> for Items<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.collector.search(item.get(), self.depth);
        }
        Ok(())
    }
}

fn parse_instance(json: &str) -> Result<Instance, UnreadableRecord> {
    Record::parse(json).into_result().or_else(|fault| {
        let mut value: Value = serde_json::from_str(json).map_err(|_| fault)?;
        drop_nulls(&mut value);
        Record::parse(&value.to_string()).into_result()
    })
}

/// `--query` and the SDKs write `null` where the CLI leaves a key out.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use mooring_core::Machine;

    use super::*;
    use crate::read_snapshot;
    use crate::testing::context;

    const ONE: &str = r#"{"InstanceId": "i-1", "PublicIpAddress": null, "PrivateDnsName": "a", "Placement": {},
        "State": {}, "NetworkInterfaces": [{"PrivateIpAddresses": [{"PrivateIpAddress": "10.0.0.1"}]}]}"#;

    fn read(text: &str) -> Option<Result<Vec<Machine>, Diagnostic>> {
        read_snapshot(&Source::new("saved.json", text), &context(&[]))
    }

    #[test]
    fn every_shape_that_query_gives_is_read() {
        let whole = format!(r#"{{"Reservations": [{{"Instances": [{ONE}]}}]}}"#);
        for (text, count) in
            [(ONE.to_owned(), 1), (format!("[[{ONE}],[{ONE}]]"), 2), (format!("\u{feff}{whole}\r\n{whole}"), 2)]
        {
            let machines = read(&text).unwrap().unwrap();
            assert_eq!(machines.len(), count, "{text}");
            assert_eq!(machines[0].nics[0].addresses[0].ip.to_string(), "10.0.0.1");
        }
    }

    #[test]
    fn a_record_that_cannot_be_read_is_left_out_and_the_rest_are_kept() {
        let item = |id, device| {
            let eni = format!("<item><attachment><deviceIndex>{device}</deviceIndex></attachment></item>");
            format!("<item><instanceId>{id}</instanceId><networkInterfaceSet>{eni}</networkInterfaceSet></item>")
        };
        let xml = format!(
            "<DescribeInstancesResponse><reservationSet><item><instancesSet>{}{}</instancesSet></item>\
             </reservationSet></DescribeInstancesResponse>",
            item("i-2", -1),
            item("i-1", 0)
        );
        let json = [
            r#"{"NetworkInterfaces": [{"Attachment": {"DeviceIndex": -1}}], "InstanceId": "i-2"}"#,
            r#"{"InstanceId": "i-2", "PrivateIpAddress": "10.0.x.x"}"#,
            r#"{"InstanceId": 2}"#,
        ];
        for text in json.map(|odd| format!("[{odd}, {ONE}]")).into_iter().chain([xml]) {
            let machines = read(&text).unwrap().unwrap();
            assert_eq!(machines.iter().map(|machine| &*machine.name).collect::<Vec<_>>(), ["i-1"], "{text}");
        }
    }

    #[test]
    fn a_listing_with_a_page_still_to_come_or_an_unreadable_record_is_incomplete() {
        let page = |more: &str| format!(r#"{{"Reservations": [{{"Instances": [{ONE}]}}]{more}}}"#);
        for (text, expected) in [
            (page(""), None),
            (page(r#", "NextToken": "t""#), Some(ONE_PAGE)),
            (page(r#", "NextToken": "t""#) + &page(r#", "NextToken": null"#), None),
            (page("") + r#"{"InstanceId": 2}"#, Some(LEFT_OUT)),
        ] {
            let listing = read_listing(&Source::new("f", &text), &context(&[])).unwrap().unwrap();
            assert_eq!(listing.incomplete, expected, "{text}");
        }
    }

    #[test]
    fn other_clouds_files_are_left_to_them() {
        for text in [r#"{"server": {"id": "1"}}"#, r#"[{"ifname": "eth0"}]"#, "machines: []", ""] {
            assert!(read(text).is_none(), "{text}");
        }
    }

    #[test]
    fn unusable_output_says_why() {
        for (text, problem) in [
            ("{\"Reservations\": [\n{", "saved.json:2: the JSON is cut short"),
            ("{\"Reservations\": []}", "it lists no instance"),
            (r#"{"InstanceId": "i-1", "State": {"Name": "terminated"}}"#, "every instance in it is terminated"),
            (
                "[\n{\"InstanceId\": \"i-1\", \"NetworkInterfaces\": 3}]",
                "saved.json:2: instance \"i-1\" cannot be read",
            ),
            (&ONE.replace("10.0.0.1", "10.0.x.x"), "saved.json:2: i-1 has the address"),
            (
                r#"[{"InstanceId": "i-1", "PrivateIpAddress": "10.0.0.1"}]"#,
                "saved.json:1: instance i-1 lacks NetworkInterfaces, PrivateDnsName, Placement, State, so it is left \
                 out. Fix: save it without --query: aws ec2 describe-instances",
            ),
            (
                &ONE.replace("[{\"PrivateIpAddresses", "[{}, {\"PrivateIpAddresses"),
                "lacks NetworkInterfaces[].Attachment",
            ),
            ("RESERVATIONS\t111122223333\tr-1", "is not JSON"),
            ("Reservations:\n- Groups: []", "is not JSON"),
        ] {
            let error = read(text).unwrap().unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }
}
