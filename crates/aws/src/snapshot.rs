//! Saved output of `aws ec2 describe-instances`, for `explain --from`.

use mooring_cloud::Context;
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};
use serde_json::{Deserializer, Value};

use crate::config::Config;
use crate::ec2::{self, DESCRIBE_INSTANCES};
use crate::instance::{Eni, Instance, Ipv6};
use crate::translate::Translator;

const SAVE_AGAIN: &str = "save it again with: aws ec2 describe-instances --instance-ids ID --output json";

/// Reads the CLI's JSON, whole or narrowed to instances by `--query`, or the API's XML.
/// Gives `None` if the text is neither.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    let text = source.text().trim_start();
    let has = |needle| text.contains(needle);
    let instances = if text.starts_with('<') && has("<DescribeInstancesResponse") {
        ec2::read_page(&DESCRIBE_INSTANCES, text.as_bytes(), Instance::read_reservation)
            .map(|page| page.items.into_iter().flatten().collect())
            .map_err(|fault| source.error(format!("the reply cannot be read: {fault}"), SAVE_AGAIN))
    } else if text.starts_with(['{', '[']) && (has("\"Reservations\"") || has("\"InstanceId\"")) {
        from_json(source)
    } else if text.starts_with("RESERVATIONS\t") || text.lines().take(3).any(is_yaml_or_table_heading) {
        Err(source.error("this output of the AWS CLI is not JSON", SAVE_AGAIN))
    } else {
        return None;
    };
    Some(instances.and_then(|instances| machines(source, instances, context)))
}

fn is_yaml_or_table_heading(line: &str) -> bool {
    line.starts_with("Reservations:") || line.trim_matches(['|', ' ']) == "DescribeInstances"
}

fn from_json(source: &Source) -> Result<Vec<Instance>, Diagnostic> {
    let mut found = Vec::new();
    // Several runs may have been appended to one file.
    for document in Deserializer::from_str(source.text()).into_iter() {
        let problem = |error: &serde_json::Error| if error.is_eof() { "is cut short" } else { "is not valid" };
        let placed = |error| source.error(format!("the JSON {}", problem(&error)), SAVE_AGAIN).at_line(error.line());
        collect(document.map_err(placed)?, &mut found);
    }
    let read = |mut value: Value| {
        let id = value["InstanceId"].to_string();
        drop_nulls(&mut value);
        serde_json::from_value(value)
            .map_err(|error| error_at(source, &id, format!("instance {id} cannot be read: {error}")))
    };
    found.into_iter().map(read).collect()
}

/// An error at the first line that holds `text`.
fn error_at(source: &Source, text: &str, problem: String) -> Diagnostic {
    let error = source.error(problem, SAVE_AGAIN);
    match source.text().lines().position(|line| line.contains(text)) {
        Some(index) => error.at_line(index + 1),
        None => error,
    }
}

fn collect(value: Value, found: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.into_iter().for_each(|item| collect(item, found)),
        Value::Object(_) if value.get("InstanceId").is_some() => found.push(value),
        Value::Object(mut fields) => {
            if let Some(inner) = fields.remove("Reservations").or_else(|| fields.remove("Instances")) {
                collect(inner, found);
            }
        }
        _ => {}
    }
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

fn machines(source: &Source, instances: Vec<Instance>, context: &Context) -> Result<Vec<Machine>, Diagnostic> {
    let config = Config::read(context)?;
    let (terminated, live): (Vec<_>, Vec<_>) = instances.into_iter().partition(Instance::is_terminated);
    if live.is_empty() {
        let problem = if terminated.is_empty() { "it lists no instance" } else { "every instance in it is terminated" };
        return Err(source.error(problem, SAVE_AGAIN));
    }
    for instance in terminated {
        tracing::warn!("{}: {} is terminated, and is left out", source.name(), instance.instance_id);
    }
    let mut translator = Translator::new(&config.rules, None);
    let translate = |instance| translator.machine(&with_an_eni(instance));
    let machines: Result<_, _> = live.into_iter().map(translate).collect();
    machines.map_err(|error| error_at(source, &error.text, error.to_string()))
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
