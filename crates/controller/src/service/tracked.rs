//! One Service as the watch and our own writes have left it, and the patches that change it.
//!
//! Metadata is patched through the status too, since that is all that the stock role `service-controller` may patch.

use std::collections::BTreeMap;

use mooring_cloud::load_balancer::{Goal, Ingress, Report};
use mooring_k8s::Cluster;
use serde_json::{Value, json};

use super::unconfirmed::{ANNOTATION, UnconfirmedCreate};
use crate::action::{Patch, Patches};
use crate::service_record::{FINALIZER, ServiceRecord};

type AnnotationEdits = BTreeMap<&'static str, Option<String>>;

pub(super) struct TrackedService {
    /// The state that the present work is planned on, with our own writes.
    pub record: ServiceRecord,
    /// The watch's latest state. It is taken in only between changes, so that a plan never sees two.
    watched: ServiceRecord,
    watch_saw_deletion: bool,
    /// The watch may still lag behind a write of ours.
    awaits_own_write: bool,
    /// The Service has left the API server.
    pub is_gone: bool,
    /// It has had the finalizer since it was last cleaned up, so the cloud may hold something of it.
    needs_cleanup: bool,
}

/// One patch, and the record once it has landed.
pub(super) struct Edit {
    body: Value,
    edited: ServiceRecord,
}

impl TrackedService {
    pub fn new(record: ServiceRecord) -> Self {
        Self {
            needs_cleanup: record.has_finalizer(),
            watched: record.clone(),
            record,
            watch_saw_deletion: false,
            awaits_own_write: false,
            is_gone: false,
        }
    }

    pub fn on_watch_update(&mut self, record: &ServiceRecord) {
        self.watched = record.clone();
    }

    pub fn on_watch_deletion(&mut self) {
        self.watch_saw_deletion = true;
    }

    /// Takes in what the watch has seen, and returns whether that changes what is asked of us.
    pub fn catch_up(&mut self) -> bool {
        let has_just_gone = self.watch_saw_deletion && !self.is_gone;
        if has_just_gone {
            self.is_gone = true;
        }
        if self.awaits_own_write && self.watched.is_older_than(&self.record) {
            return has_just_gone;
        }
        self.awaits_own_write = false;
        let has_changed = !self.watched.asks_the_same_as(&self.record);
        self.record = self.watched.clone();
        if has_changed && !self.is_gone && self.record.has_finalizer() {
            self.needs_cleanup = true;
        }
        has_changed || has_just_gone
    }

    /// After a restore of etcd, the watch's older version is the true one.
    pub fn trust_the_watch(&mut self) {
        self.awaits_own_write = false;
    }

    /// `None` once there is nothing more to do for the Service.
    pub fn goal(&self) -> Option<Goal> {
        match self.record.goal() {
            Some(goal) if !self.is_gone => Some(goal),
            // Someone may have removed the finalizer by hand, and the load balancer would leak.
            _ if self.needs_cleanup && !self.record.is_for_another() => Some(Goal::Absent),
            _ => None,
        }
    }

    /// The next write that the plan calls for. The finalizer goes on before the cloud holds anything, and comes off only
    /// once it holds nothing.
    pub fn next_edit(&self, goal: Goal, report: &Report) -> Option<Edit> {
        match goal {
            Goal::Present if report.changes.is_empty() && report.annotations.is_empty() && report.ingress.is_none() => {
                None
            }
            Goal::Present => self
                .edit_metadata(true, &report.annotations)
                .or_else(|| self.edit_ingress(Some(report.ingress.as_ref()?))),
            Goal::Absent if is_at_rest(report) && !self.is_gone && self.record.has_finalizer() => {
                let status_is_ours = !self.record.is_for_another() && !self.record.ends_with_finalizer();
                let clear_status = self.edit_ingress(None).filter(|_| status_is_ours);
                let annotations = if self.record.deleting { &AnnotationEdits::new() } else { &report.annotations };
                clear_status.or_else(|| self.edit_metadata(false, annotations))
            }
            // What the plan notes on the Service must be there before the changes that make the note necessary.
            Goal::Absent if !self.is_gone && self.record.has_finalizer() => {
                let mut notes = report.annotations.clone();
                notes.retain(|_, value| value.is_some());
                self.edit_metadata(true, &notes)
            }
            Goal::Absent => None,
        }
    }

    /// Call it once [`next_edit`](Self::next_edit) has nothing more.
    pub fn on_edits_done(&mut self, goal: Goal, report: &Report) {
        if goal == Goal::Absent && is_at_rest(report) {
            self.needs_cleanup = false;
        }
    }

    pub fn note_create(&self, create: &UnconfirmedCreate) -> Option<Edit> {
        let note = AnnotationEdits::from([(ANNOTATION, Some(json!(create).to_string()))]);
        self.edit_metadata(self.record.has_finalizer(), &note)
    }

    pub fn clear_create_note(&self) -> Option<Edit> {
        let no_note = AnnotationEdits::from([(ANNOTATION, None)]);
        self.edit_metadata(self.record.has_finalizer(), &no_note).filter(|_| !self.is_gone)
    }

    /// `None` if the Service is like that already.
    fn edit_metadata(&self, has_finalizer: bool, annotations: &AnnotationEdits) -> Option<Edit> {
        let mut edited = self.record.clone();
        if !has_finalizer {
            edited.finalizers.retain(|name| name != FINALIZER);
        } else if !edited.has_finalizer() {
            edited.finalizers.push(FINALIZER.to_owned());
        }
        for (&key, value) in annotations {
            match value {
                Some(value) => edited.service.annotations.insert(key.to_owned(), value.clone()),
                None => edited.service.annotations.remove(key),
            };
        }
        if edited.asks_the_same_as(&self.record) {
            return None;
        }
        let mut body = json!({"metadata": {"finalizers": edited.finalizers}});
        if !annotations.is_empty() {
            body["metadata"]["annotations"] = json!(annotations);
        }
        Some(Edit { body, edited })
    }

    fn edit_ingress(&self, ingress: Option<&Ingress>) -> Option<Edit> {
        if self.record.service.ingress.iter().eq(ingress) {
            return None;
        }
        let mut edited = self.record.clone();
        edited.service.ingress = ingress.into_iter().cloned().collect();
        let entries = ingress.map(|ingress| match ingress {
            Ingress::Hostname(name) => [json!({"hostname": name})],
            Ingress::Ip { ip, proxied } => [json!({"ip": ip, "ipMode": if *proxied { "Proxy" } else { "VIP" }})],
        });
        Some(Edit { body: json!({"status": {"loadBalancer": {"ingress": entries}}}), edited })
    }

    pub fn patches(&self, edit: &Edit) -> Patches {
        let service = &self.record.service;
        let (namespace, name) = (Cluster::escape(&service.namespace), Cluster::escape(&service.name));
        Patches {
            path: format!("/api/v1/namespaces/{namespace}/services/{name}"),
            version: self.record.resource_version.clone(),
            patches: vec![Patch::Status(edit.body.clone())],
        }
    }

    /// Takes in an edit that has landed, and returns whether it gave the Service a new ingress.
    pub fn on_edited(&mut self, edit: Edit, version: String) -> bool {
        let before = std::mem::replace(&mut self.record, ServiceRecord { resource_version: version, ..edit.edited });
        let after = &self.record;
        self.awaits_own_write = true;
        if after.has_finalizer() {
            self.needs_cleanup = true;
        } else if after.deleting && before.has_finalizer() {
            // The write that ends a Service gets no new version, so the watch's last would pass for current.
            self.is_gone = true;
        }
        // An API server that knows no ipMode drops it, and so changes nothing.
        let took_effect = after.resource_version != before.resource_version;
        took_effect && !after.service.ingress.is_empty() && after.service.ingress != before.service.ingress
    }
}

fn is_at_rest(report: &Report) -> bool {
    report.busy.is_none() && report.obstacle.is_none() && report.changes.is_empty()
}
