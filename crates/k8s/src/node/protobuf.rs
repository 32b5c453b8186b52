//! A Node from protobuf. Its tests, with replies of a real API server, are in `store/feed.rs`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use mooring_core::{AddressType, NodeAddress, PIN_ANNOTATION, PREFER_ANNOTATION};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::{Condition, LABELS_PENDING_ANNOTATION, Metadata, NodeRecord, Spec, Status, Text, Wire};
use crate::protobuf::{Field, Malformed};

impl NodeRecord {
    pub(crate) fn from_protobuf(node: Field) -> Result<Self, Malformed> {
        Ok(Wire { metadata: metadata(node.get(1)?)?, spec: spec(node.get(2)?)?, status: status(node.get(3)?)? }.into())
    }
}

fn metadata(message: Field) -> Result<Metadata, Malformed> {
    let mut metadata = Metadata::default();
    for field in message.fields() {
        match field? {
            (1, name) => metadata.name = name.text().into(),
            (5, uid) => metadata.uid = uid.text().into(),
            (6, version) => metadata.resource_version = version.text().into(),
            (8, created) => metadata.creation_timestamp = time(created)?,
            (9, deleted) => metadata.deletion_timestamp = time(deleted)?,
            (11, label) => drop(metadata.labels.insert(Text(label.get(1)?.text()), Text(label.get(2)?.text()))),
            (12, annotation) => match &*annotation.get(1)?.text() {
                PIN_ANNOTATION => metadata.annotations.pin = Some(annotation.get(2)?.text().into()),
                PREFER_ANNOTATION => metadata.annotations.prefer = Some(annotation.get(2)?.text().into()),
                LABELS_PENDING_ANNOTATION => {
                    metadata.annotations.labels_pending = Some(annotation.get(2)?.text().into())
                }
                _ => {}
            },
            _ => {}
        }
    }
    Ok(metadata)
}

fn spec(message: Field) -> Result<Spec, Malformed> {
    let (mut provider_id, mut taints) = (None, Vec::new());
    for field in message.fields() {
        match field? {
            (3, id) => provider_id = Some(id.text().into()),
            (5, taint) => taints.push(Taint {
                key: taint.get(1)?.text().into(),
                value: Some(taint.get(2)?.text().into_owned()).filter(|value| !value.is_empty()),
                effect: taint.get(3)?.text().into(),
                time_added: time(taint.get(4)?)?.map(Time),
            }),
            _ => {}
        }
    }
    Ok(Spec { provider_id, taints: taints.into() })
}

fn status(message: Field) -> Result<Status, Malformed> {
    let (mut status, mut addresses) = (Status::default(), Vec::new());
    for field in message.fields() {
        match field? {
            (4, each) => status.conditions.push(Condition { kind: each.get(1)?.text(), status: each.get(2)?.text() }),
            (5, each) => {
                let kind = AddressType::deserialize(StrDeserializer::<Error>::new(&each.get(1)?.text()));
                addresses.push(NodeAddress { kind: kind.map_err(|_| Malformed)?, address: each.get(2)?.text().into() });
            }
            (7, info) => status.node_info.system_uuid = Some(info.get(2)?.text().into()),
            _ => {}
        }
    }
    Ok(Status { addresses: addresses.into(), ..status })
}

/// An empty message stands for no time. One out of range must not make every Node unreadable.
fn time(message: Field) -> Result<Option<Timestamp>, Malformed> {
    if message.bytes.is_empty() {
        return Ok(None);
    }
    let seconds = message.get(1)?.number.cast_signed();
    let nearest = seconds.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Ok(Timestamp::from_second(nearest).ok())
}
