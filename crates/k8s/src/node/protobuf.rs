//! A Node from protobuf. Its tests, with replies of a real API server, are in `store/feed.rs`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use mooring_core::{AddressType, NodeAddress, PIN_ANNOTATION, PREFER_ANNOTATION};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::moves::{PROBLEM_CONDITION, RECORD_ANNOTATION, REFUSAL_ANNOTATION, REQUEST_ANNOTATION};
use super::record::{LABELS_PENDING_ANNOTATION, NetworkCondition, NodeRecord};
use super::wire::{Annotations, Condition, Metadata, READY_CONDITION, Spec, Status, Text, Wire};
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
            (12, annotation) => add_annotation(&mut metadata.annotations, annotation)?,
            _ => {}
        }
    }
    Ok(metadata)
}

fn add_annotation(annotations: &mut Annotations, entry: Field) -> Result<(), Malformed> {
    let value = match &*entry.get(1)?.text() {
        PIN_ANNOTATION => &mut annotations.pin,
        PREFER_ANNOTATION => &mut annotations.prefer,
        LABELS_PENDING_ANNOTATION => &mut annotations.labels_pending,
        RECORD_ANNOTATION => &mut annotations.last_move,
        REQUEST_ANNOTATION => &mut annotations.move_request,
        REFUSAL_ANNOTATION => &mut annotations.move_refusal,
        _ => return Ok(()),
    };
    *value = Some(entry.get(2)?.text().into());
    Ok(())
}

fn spec(message: Field) -> Result<Spec, Malformed> {
    let (mut spec, mut taints) = (Spec::default(), Vec::new());
    for field in message.fields() {
        match field? {
            (3, id) => spec.provider_id = Some(id.text().into()),
            (4, unschedulable) => spec.unschedulable = unschedulable.number != 0,
            (5, taint) => taints.push(Taint {
                key: taint.get(1)?.text().into(),
                value: Some(taint.get(2)?.text().into_owned()).filter(|value| !value.is_empty()),
                effect: taint.get(3)?.text().into(),
                time_added: time(taint.get(4)?)?.map(Time),
            }),
            (7, range) => spec.pod_cidrs.push(range.text().into()),
            _ => {}
        }
    }
    Ok(Spec { taints: taints.into(), ..spec })
}

fn status(message: Field) -> Result<Status, Malformed> {
    let (mut status, mut addresses) = (Status::default(), Vec::new());
    for field in message.fields() {
        match field? {
            (4, each) => status.conditions.extend(condition(each)?),
            (5, each) => {
                let kind = AddressType::deserialize(StrDeserializer::<Error>::new(&each.get(1)?.text()));
                addresses.push(NodeAddress { kind: kind.map_err(|_| Malformed)?, address: each.get(2)?.text().into() });
            }
            (6, endpoints) => {
                status.daemon_endpoints.kubelet_endpoint.port = endpoints.get(1)?.get(1)?.number.cast_signed();
            }
            (7, info) => status.node_info.system_uuid = Some(info.get(2)?.text().into()),
            _ => {}
        }
    }
    Ok(Status { addresses: addresses.into(), ..status })
}

/// `None` for a condition that Mooring has no use for.
fn condition(message: Field) -> Result<Option<Condition>, Malformed> {
    let kind = message.get(1)?.text();
    if ![READY_CONDITION, PROBLEM_CONDITION, NetworkCondition::TYPE].contains(&&*kind) {
        return Ok(None);
    }
    let mut condition = Condition { kind, ..Condition::default() };
    for field in message.fields() {
        match field? {
            (2, status) => condition.status = status.text(),
            (4, changed) => condition.last_transition_time = time(changed)?,
            (5, reason) => condition.reason = reason.text(),
            (6, text) => condition.message = text.text(),
            _ => {}
        }
    }
    Ok(Some(condition))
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
