//! Kubernetes objects as kubectl or the API server prints them: one, a list, or several of those in a row.

use mooring_input::{Diagnostic, Source};
use mooring_inspect::snapshot::{CertificateRequest, Service};
use mooring_k8s::{LeaseRecord, NodeRecord};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::running::workload::Workload;

const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// A list is `None` if the files have nothing of its kind.
#[derive(Default)]
pub struct SavedObjects {
    pub nodes: Vec<NodeRecord>,
    /// The name of the first file that has a Node.
    pub nodes_file: Option<String>,
    pub services: Option<Vec<Service>>,
    pub certificate_requests: Option<Vec<CertificateRequest>>,
    /// The JSON of the ConfigMap `cluster-info`.
    pub cluster_info: Option<String>,
    pub leases: Vec<LeaseRecord>,
    pub workloads: Vec<Workload>,
}

/// Enough of any object to tell its kind, and whether it is whole.
#[derive(Deserialize)]
struct Outline<'a> {
    kind: Option<String>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    metadata: Option<Metadata>,
    spec: Option<Spec>,
    status: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    #[serde(rename = "continue")]
    next_page: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    signer_name: Option<String>,
}

struct Reader<'a> {
    source: &'a Source,
    fix: String,
}

impl SavedObjects {
    /// `command` is the one that makes the right file.
    pub(super) fn read(source: &Source, command: &str) -> Result<Self, Diagnostic> {
        let mut objects = Self::default();
        let reader = Reader { source, fix: format!("save the whole output of: {command}") };
        let mut has_known_kind = false;
        let mut documents = serde_json::Deserializer::from_str(source.text()).into_iter::<Outline<'_>>();
        let mut start = 0;
        while let Some(outline) = documents.next() {
            let outline = outline.map_err(|error| {
                let problem =
                    if error.is_data() { "this is no Kubernetes object" } else { "the JSON is damaged or cut short" };
                source.error(problem, &reader.fix).at_line(error.line())
            })?;
            let document = source.text()[start..documents.byte_offset()].trim_start();
            start = documents.byte_offset();
            let Some(items) = &outline.items else {
                has_known_kind |= objects.add_object(&reader, document, &outline, "")?;
                continue;
            };
            if outline.metadata.is_some_and(|list| list.next_page.is_some_and(|token| !token.is_empty())) {
                return Err(reader.fault(document, "this is one page of a longer list"));
            }
            // The API server names the kind once, on the list.
            let kind_of_list = outline.kind.as_deref().and_then(|kind| kind.strip_suffix("List")).unwrap_or_default();
            has_known_kind |= items.is_empty();
            for item in items.iter().map(|item| item.get()) {
                has_known_kind |=
                    objects.add_object(&reader, item, &reader.parse(item, "this object")?, kind_of_list)?;
            }
        }
        if !has_known_kind {
            return Err(source.error("it has no Node, Service or other object that Mooring reads", reader.fix));
        }
        Ok(objects)
    }

    /// Says whether it is of a kind that the tools read.
    fn add_object(
        &mut self,
        reader: &Reader<'_>,
        json: &str,
        outline: &Outline<'_>,
        kind_of_list: &str,
    ) -> Result<bool, Diagnostic> {
        let kind = outline.kind.as_deref().unwrap_or(kind_of_list);
        let name = outline.metadata.as_ref().and_then(|metadata| metadata.name.as_deref());
        // YAML is read as JSON of one line, so there only the name shows the place.
        let title = name.map_or_else(|| format!("this {kind}"), |name| format!("the {kind} {name:.253}"));
        match kind {
            "Node" => {
                let fields = [
                    ("metadata.name", name.is_some()),
                    ("spec", outline.spec.is_some()),
                    ("status", outline.status.is_some()),
                ];
                if let Some((field, _)) = fields.iter().find(|(_, is_there)| !is_there) {
                    return Err(reader.fault(json, &format!("{title} lacks its {field}")));
                }
                self.nodes.push(reader.parse(json, &title)?);
                self.nodes_file.get_or_insert_with(|| reader.source.name().to_owned());
            }
            "Service" => self.services.get_or_insert_default().push(reader.parse(json, &title)?),
            "CertificateSigningRequest" => {
                let requests = self.certificate_requests.get_or_insert_default();
                if outline.spec.as_ref().is_some_and(|spec| spec.signer_name.as_deref() == Some(SERVING_SIGNER)) {
                    requests.push(reader.parse(json, &title)?);
                }
            }
            "ConfigMap" if name == Some("cluster-info") => self.cluster_info = Some(json.to_owned()),
            "Lease" => self.leases.push(reader.parse(json, &title)?),
            "DaemonSet" | "Deployment" | "Pod" => {
                self.workloads.push(reader.parse::<Workload>(json, &title)?.of_kind(kind))
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn append(&mut self, other: Self) {
        let Self { nodes, nodes_file, services, certificate_requests, cluster_info, leases, workloads } = other;
        self.nodes.extend(nodes);
        self.nodes_file = self.nodes_file.take().or(nodes_file);
        if let Some(services) = services {
            self.services.get_or_insert_default().extend(services);
        }
        if let Some(requests) = certificate_requests {
            self.certificate_requests.get_or_insert_default().extend(requests);
        }
        self.cluster_info = cluster_info.or(self.cluster_info.take());
        self.leases.extend(leases);
        self.workloads.extend(workloads);
    }

    /// By name. Of a Node that is in several files, the last counts.
    pub(super) fn sort_nodes(&mut self) {
        self.nodes.reverse();
        self.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        self.nodes.dedup_by(|a, b| a.name == b.name);
    }
}

impl Reader<'_> {
    /// serde's own message would quote a value, and the wrong file may hold a secret.
    fn parse<'a, T: Deserialize<'a>>(&self, json: &'a str, title: &str) -> Result<T, Diagnostic> {
        serde_json::from_str(json).map_err(|error| {
            let problem = format!("{title} has a field that cannot be read");
            self.source.error(problem, &self.fix).at_line(self.source.line_of(json) + error.line().saturating_sub(1))
        })
    }

    fn fault(&self, json: &str, problem: &str) -> Diagnostic {
        self.source.error(problem, &self.fix).at_line(self.source.line_of(json))
    }
}
