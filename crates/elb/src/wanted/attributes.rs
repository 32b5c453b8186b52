//! The attributes of load balancers and target groups. One that is left out is not managed.

use mooring_cloud::load_balancer::Notice;

use super::reader::Reader;
use super::shapes::{NetworkPort, TargetType};
use crate::model::Attributes;

pub(crate) const PRESERVE_CLIENT_IP: &str = "preserve_client_ip.enabled";
pub(crate) const PROXY_PROTOCOL_V2: &str = "proxy_protocol_v2.enabled";

const CLASSIC_CROSS_ZONE: &str = "CrossZoneLoadBalancing.Enabled";
const CLASSIC_LOG: &str = "AccessLog.Enabled";
const DRAINING: &str = "ConnectionDraining.Enabled";
const IDLE_TIMEOUT: &str = "ConnectionSettings.IdleTimeout";
const NETWORK_CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";
const NETWORK_LOG: &str = "access_logs.s3.enabled";

struct AccessLog<'a> {
    bucket: &'a str,
    prefix: &'a str,
}

/// What AWS gives a new one, which are the stock controller's defaults too.
pub(crate) fn classic_defaults() -> Attributes {
    attributes(&[(CLASSIC_CROSS_ZONE, "false"), (CLASSIC_LOG, "false"), (DRAINING, "false"), (IDLE_TIMEOUT, "60")])
}

pub(crate) fn network_defaults() -> Attributes {
    attributes(&[(NETWORK_CROSS_ZONE, "false"), (NETWORK_LOG, "false")])
}

/// Whether a target group with these attributes shows the Nodes the load balancer's address, and not the client's.
pub(crate) fn hides_clients(attributes: &Attributes) -> bool {
    attributes.get(PRESERVE_CLIENT_IP).is_some_and(|value| value == "false")
}

fn attributes(pairs: &[(&str, &str)]) -> Attributes {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn set(attributes: &mut Attributes, key: &str, value: Option<impl ToString>) {
    attributes.extend(value.map(|value| (key.to_owned(), value.to_string())));
}

fn access_log<'a>(reader: &Reader<'a>) -> Result<Option<AccessLog<'a>>, Notice> {
    if reader.flag("access-log-enabled")? != Some(true) {
        return Ok(None);
    }
    let Some(bucket) = reader.text("access-log-s3-bucket-name") else {
        return Err(reader.refusal(
            "access-log-enabled",
            "needs a bucket",
            "add the annotation access-log-s3-bucket-name",
        ));
    };
    Ok(Some(AccessLog { bucket, prefix: reader.text("access-log-s3-bucket-prefix").unwrap_or_default() }))
}

pub(super) fn classic(reader: &Reader<'_>) -> Result<Attributes, Notice> {
    let mut wanted = classic_defaults();
    set(&mut wanted, CLASSIC_CROSS_ZONE, reader.flag("cross-zone-load-balancing-enabled")?);
    set(&mut wanted, DRAINING, reader.flag("connection-draining-enabled")?);
    set(&mut wanted, "ConnectionDraining.Timeout", reader.number("connection-draining-timeout", 1..=3600)?);
    set(&mut wanted, IDLE_TIMEOUT, reader.number("connection-idle-timeout", 1..=4000)?);
    if let Some(AccessLog { bucket, prefix }) = access_log(reader)? {
        wanted.extend(attributes(&[
            (CLASSIC_LOG, "true"),
            ("AccessLog.S3BucketName", bucket),
            ("AccessLog.S3BucketPrefix", prefix),
        ]));
        set(&mut wanted, "AccessLog.EmitInterval", reader.one_of("access-log-emit-interval", &["5", "60"])?);
    }
    Ok(wanted)
}

pub(super) fn network(reader: &Reader<'_>) -> Result<Attributes, Notice> {
    let mut wanted = network_defaults();
    set(&mut wanted, NETWORK_CROSS_ZONE, reader.flag("cross-zone-load-balancing-enabled")?);
    if let Some(AccessLog { bucket, prefix }) = access_log(reader)? {
        wanted.extend(attributes(&[
            (NETWORK_LOG, "true"),
            ("access_logs.s3.bucket", bucket),
            ("access_logs.s3.prefix", prefix),
        ]));
    }
    Ok(wanted)
}

pub(super) fn of_target_groups(
    ports: &[NetworkPort],
    target_type: TargetType,
    reader: &Reader<'_>,
) -> Result<Attributes, Notice> {
    let name = "target-group-attributes";
    let mut wanted = Attributes::new();
    for (key, value) in reader.map(name)? {
        let (key, value) = (key.trim(), value.trim().to_ascii_lowercase());
        if ![PRESERVE_CLIENT_IP, PROXY_PROTOCOL_V2].contains(&key) || value.parse::<bool>().is_err() {
            let fix = format!("set {PRESERVE_CLIENT_IP} or {PROXY_PROTOCOL_V2} to true or false");
            return Err(reader.refusal(name, "is not valid", &fix));
        }
        wanted.insert(key.to_owned(), value);
    }
    if hides_clients(&wanted) && ports.iter().any(|port| port.protocol.ends_with("UDP")) {
        return Err(reader.refusal(name, "AWS does not allow for UDP", &format!("leave {PRESERVE_CLIENT_IP} out")));
    }
    // AWS's default differs for addresses, and source ranges rest on the Nodes seeing who the client is.
    if target_type == TargetType::PrimaryAddresses {
        wanted.entry(PRESERVE_CLIENT_IP.to_owned()).or_insert("true".to_owned());
    }
    Ok(wanted)
}
