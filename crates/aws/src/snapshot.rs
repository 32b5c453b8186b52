//! Saved output of `aws ec2 describe-instances`, for `explain --from`.

use std::fmt;

use mooring_cloud::Context;
use mooring_core::Machine;
use mooring_input::{Diagnostic, Record, Source, UnreadableRecord, printable};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use crate::config::Config;
use crate::ec2::{self, DESCRIBE_INSTANCES};
use crate::instance::{Eni, Instance, Ipv6};
use crate::translate::{Translator, Unreadable};

const SAVE_AGAIN: &str = "save it again with: aws ec2 describe-instances --instance-ids ID --output json";
/// The CLI puts instances four levels down. Each level reads its text again, so the search has a limit.
const DEPTH_LIMIT: usize = 16;
/// Unreadable instances beyond this many are only counted.
const MOST_WARNINGS: usize = 100;

/// Reads the CLI's JSON, whole or narrowed to instances by `--query`, or the API's XML.
/// Gives `None` if the text is neither.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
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
    machines: Vec<Machine>,
    terminated: Vec<String>,
    faults: Vec<Diagnostic>,
    faults_not_kept: usize,
}

fn read_with(
    read: fn(&mut Collector) -> Result<(), Diagnostic>,
    source: &Source,
    context: &Context,
) -> Result<Vec<Machine>, Diagnostic> {
    let config = Config::read(context)?;
    let mut collector = Collector {
        source,
        translator: Translator::new(&config.rules, None),
        machines: Vec::new(),
        terminated: Vec::new(),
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
                Ok(instance) => self.add(instance, json),
                Err(fault) => {
                    self.leave_out(format!("instance {:.80} cannot be read: {fault}", id.get()), json, id.get())
                }
            }
        } else if let Some(inner) = outline.reservations.or(outline.instances) {
            self.search(inner.get(), depth + 1);
        }
    }

    /// `record` is a piece of the file that holds the instance.
    fn add(&mut self, instance: Instance, record: &'a str) {
        if instance.is_terminated() {
            return self.terminated.push(instance.instance_id);
        }
        if instance.instance_id.is_empty() {
            return self.leave_out("an instance has no id".to_owned(), record, "");
        }
        match self.translator.machine(&with_an_eni(instance)) {
            Ok(machine) => self.machines.push(machine),
            Err(fault) => {
                let (Unreadable::Address { text, .. } | Unreadable::Field { instance: text, .. }) = &fault;
                self.leave_out(fault.to_string(), record, text);
            }
        }
    }

    /// Notes a fault at the first line of `record` that holds `text`.
    fn leave_out(&mut self, problem: String, record: &'a str, text: &str) {
        if self.faults.len() == MOST_WARNINGS {
            self.faults_not_kept += 1;
            return;
        }
        let file = self.source.text();
        let offset = record.as_ptr().addr() - file.as_ptr().addr() + record.find(text).unwrap_or(0);
        let line = file[..offset].matches('\n').count() + 1;
        self.faults.push(self.source.error(format!("{problem}, so it is left out"), SAVE_AGAIN).at_line(line));
    }

    fn finish(self, context: &Context) -> Result<Vec<Machine>, Diagnostic> {
        let Self { source, machines, terminated, faults, faults_not_kept, .. } = self;
        if machines.is_empty() {
            let problem =
                if terminated.is_empty() { "it lists no instance" } else { "every instance in it is terminated" };
            return Err(faults.into_iter().next().unwrap_or_else(|| source.error(problem, SAVE_AGAIN)));
        }
        for id in terminated {
            tracing::warn!("{}: {} is terminated, and is left out", printable(source.name()), printable(&id));
        }
        faults.iter().for_each(|fault| context.warn(fault));
        if faults_not_kept > 0 {
            context.warn(&source.error(format!("{faults_not_kept} more records are left out"), SAVE_AGAIN));
        }
        Ok(machines)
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

/// Output that was trimmed by hand may keep only the instance's own addresses, which are its first ENI's.
fn with_an_eni(mut instance: Instance) -> Instance {
    if instance.network_interfaces.is_empty() {
        instance.network_interfaces.push(Eni {
            vpc_id: instance.vpc_id.clone(),
            subnet_id: instance.subnet_id.clone(),
            private_ip_address: instance.private_ip_address.clone(),
            ipv6_addresses: vec![Ipv6 { ipv6_address: instance.ipv6_address.clone(), is_primary_ipv6: true }],
            ..Eni::default()
        });
    }
    instance
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::context;

    const ONE: &str = r#"{"InstanceId": "i-1", "PrivateIpAddress": "10.0.0.1", "PublicIpAddress": null}"#;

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
            ("{\"InstanceId\": \"i-1\",\n\"PrivateIpAddress\": \"10.0.x.x\"}", "saved.json:2: i-1 has the address"),
            ("RESERVATIONS\t111122223333\tr-1", "is not JSON"),
            ("Reservations:\n- Groups: []", "is not JSON"),
        ] {
            let error = read(text).unwrap().unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }
}
