//! Lists and watches Nodes.
//!
//! It asks for protobuf, as kubelets and the control plane do. Fields that we do not use, such as the images, are then
//! skipped by their length, while JSON has to be scanned byte by byte. A server that answers in JSON is understood too.

use std::sync::Arc;

use mooring_input::MIB;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::{PAGE_SIZE, WatchBody};
use crate::message::{Status, parse};
use crate::protobuf::{self, Field, Malformed};
use crate::{ApiError, Cluster, NodeRecord};

const NODES: &str = "/api/v1/nodes";
pub(super) const ACCEPT: &str = "application/vnd.kubernetes.protobuf,application/json";
/// etcd takes objects of 1.5 MiB unless it is told otherwise.
const EVENT_LIMIT: usize = 16 * MIB;
/// The bytes before each protobuf event, which give its length.
const LENGTH_PREFIX: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Page {
    pub nodes: Vec<NodeRecord>,
    pub unreadable: Vec<Identity>,
    pub version: String,
    /// Empty on the last page.
    pub next: String,
}

#[derive(Debug)]
pub(super) enum Event {
    Changed(NodeRecord),
    /// It changed into something that cannot be read.
    Unreadable(Identity),
    Deleted(Identity),
    /// Only its version means anything.
    Bookmark(Identity),
}

/// Which Node, at which version. This much can be read whatever else is wrong with it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    pub name: Arc<str>,
    resource_version: String,
}

pub(super) struct Watch {
    body: WatchBody,
    frames: Frames,
}

/// Cuts a stream into events: each after its length in protobuf, and each on a line in JSON.
#[derive(Default)]
struct Frames {
    is_protobuf: bool,
    buffer: Vec<u8>,
    /// How much of the buffer has been given out.
    used: usize,
}

impl Page {
    pub async fn fetch(cluster: &Cluster, token: &str) -> Result<Self, ApiError> {
        let from = if token.is_empty() { String::new() } else { format!("&continue={}", Cluster::escape(token)) };
        Self::read(&cluster.get_as(&format!("{NODES}?limit={PAGE_SIZE}{from}"), ACCEPT).await?)
    }

    fn read(reply: &[u8]) -> Result<Self, ApiError> {
        let page = match Field::unwrap_reply(reply) {
            Some(list) => Self::from_protobuf(list?)?,
            None => Self::from_json(reply)?,
        };
        // Otherwise any stray reply would pass for a cluster with no Nodes.
        if page.version.is_empty() { Err(ApiError::BadReply("the list has no version".to_owned())) } else { Ok(page) }
    }

    fn from_json(reply: &[u8]) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let List { metadata, items } = parse(reply)?;
        let (version, next) = (metadata.resource_version.unwrap_or_default(), metadata.continue_.unwrap_or_default());
        let mut page = Self { version, next, ..Self::default() };
        for item in items.into_iter().flatten().map(|item| item.get().as_bytes()) {
            match parse(item) {
                Ok(node) => page.nodes.push(node),
                Err(_) => page.unreadable.push(Identity::read(item)?),
            }
        }
        Ok(page)
    }

    fn from_protobuf(list: Field) -> Result<Self, Malformed> {
        let mut page = Self::default();
        for field in list.fields() {
            match field? {
                (1, metadata) => {
                    page.version = metadata.get(2)?.text().into();
                    page.next = metadata.get(3)?.text().into();
                }
                (2, item) => match NodeRecord::from_protobuf(item) {
                    Ok(node) => page.nodes.push(node),
                    Err(Malformed) => page.unreadable.push(Identity::from_protobuf(item)?),
                },
                _ => {}
            }
        }
        Ok(page)
    }
}

impl Watch {
    pub async fn start(cluster: &Cluster, version: &str) -> Result<Self, ApiError> {
        let query = format!("watch=true&allowWatchBookmarks=true&resourceVersion={}", Cluster::escape(version));
        let reply = cluster.watch(&format!("{NODES}?{query}"), ACCEPT).await?;
        let media_type = reply.headers().get(http::header::CONTENT_TYPE);
        let is_protobuf = media_type.is_some_and(|value| value.as_bytes().starts_with(protobuf::MEDIA_TYPE.as_bytes()));
        let frames = Frames { is_protobuf, ..Frames::default() };
        Ok(Self { body: reply.into_body(), frames })
    }

    /// `None` once the watch has run its time.
    pub async fn next(&mut self) -> Result<Option<Event>, ApiError> {
        loop {
            if let Some(event) = self.frames.next()? {
                return Ok(Some(event));
            }
            match self.body.next().await.map_err(|error| ApiError::from_kube(&error))? {
                Some(piece) => self.frames.push(&piece),
                None if self.frames.holds_part_of_an_event() => {
                    return Err(ApiError::Unreachable("the watch ended inside an event".to_owned()));
                }
                None => return Ok(None),
            }
        }
    }
}

impl Frames {
    fn push(&mut self, piece: &[u8]) {
        self.buffer.drain(..self.used);
        self.used = 0;
        self.buffer.extend_from_slice(piece);
    }

    fn holds_part_of_an_event(&self) -> bool {
        self.used < self.buffer.len()
    }

    /// `None` until a whole event has come.
    fn next(&mut self) -> Result<Option<Event>, ApiError> {
        let rest = &self.buffer[self.used..];
        let length = if self.is_protobuf { prefixed_length(rest) } else { line_length(rest) };
        if length.unwrap_or(rest.len()) > EVENT_LIMIT {
            return Err(ApiError::BadReply(format!("a watch event is larger than the limit of {EVENT_LIMIT} bytes")));
        }
        let Some(frame) = length.and_then(|length| rest.get(..length)) else { return Ok(None) };
        self.used += frame.len();
        let event = if self.is_protobuf { Event::from_protobuf(frame) } else { Event::from_json(frame) };
        event.map(Some)
    }
}

/// The length of the first protobuf frame with its prefix, once the prefix has come.
fn prefixed_length(stream: &[u8]) -> Option<usize> {
    let prefix = stream.first_chunk::<LENGTH_PREFIX>()?;
    Some((u32::from_be_bytes(*prefix) as usize).saturating_add(LENGTH_PREFIX))
}

/// The length of the first line with its line break, once that has come.
fn line_length(stream: &[u8]) -> Option<usize> {
    stream.iter().position(|&byte| byte == b'\n').map(|line_break| line_break + 1)
}

impl Event {
    fn from_protobuf(frame: &[u8]) -> Result<Self, ApiError> {
        let event = Field::message(&frame[LENGTH_PREFIX..]);
        Self::read(&event.get(1)?.text(), event.get(2)?.get(1)?.bytes)
    }

    fn from_json(line: &[u8]) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Line<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let line: Line = parse(line)?;
        Self::read(line.r#type, line.object.get().as_bytes())
    }

    fn read(kind: &str, object: &[u8]) -> Result<Self, ApiError> {
        match kind {
            "ADDED" | "MODIFIED" => match read_node(object) {
                Ok(node) => Ok(Self::Changed(node)),
                Err(_) => Identity::read(object).map(Self::Unreadable),
            },
            "DELETED" => Identity::read(object).map(Self::Deleted),
            "BOOKMARK" => Identity::read(object).map(Self::Bookmark),
            "ERROR" => {
                let Status { code, message } = Status::parse(object)?;
                Err(ApiError::Status { code, message })
            }
            _ => Err(ApiError::BadReply("a watch event is of no known type".to_owned())),
        }
    }

    pub fn version(&self) -> &str {
        match self {
            Self::Changed(node) => &node.resource_version,
            Self::Unreadable(node) | Self::Deleted(node) | Self::Bookmark(node) => &node.resource_version,
        }
    }
}

/// One Node in either encoding.
pub(super) fn read_node(object: &[u8]) -> Result<NodeRecord, ApiError> {
    match Field::unwrap_reply(object) {
        Some(node) => Ok(NodeRecord::from_protobuf(node?)?),
        None => parse(object),
    }
}

impl Identity {
    fn read(object: &[u8]) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        match Field::unwrap_reply(object) {
            Some(node) => Ok(Self::from_protobuf(node?)?),
            None => parse(object).map(|Object { metadata }| metadata),
        }
    }

    fn from_protobuf(node: Field) -> Result<Self, Malformed> {
        let metadata = node.get(1)?;
        Ok(Self { name: metadata.get(1)?.text().into(), resource_version: metadata.get(6)?.text().into() })
    }

    /// What was last known of the Node stays. No write can come of that, since each names its resourceVersion.
    pub fn warn(&self) {
        tracing::warn!(
            name = &*self.name,
            "A Node is left as it is, because the API server's record of it cannot be read"
        );
    }
}

/// For fuzzing: the Nodes of one page of a list.
pub fn read_list(reply: &[u8]) -> Result<Vec<NodeRecord>, ApiError> {
    Page::read(reply).map(|page| page.nodes)
}

/// For fuzzing: the version of each event in a watch that arrives in pieces of this size.
pub fn read_watch(stream: &[u8], is_protobuf: bool, piece_size: usize) -> Result<Vec<String>, ApiError> {
    Ok(events(stream, is_protobuf, piece_size)?.iter().map(|event| event.version().to_owned()).collect())
}

fn events(stream: &[u8], is_protobuf: bool, piece_size: usize) -> Result<Vec<Event>, ApiError> {
    let (mut frames, mut events) = (Frames { is_protobuf, ..Frames::default() }, Vec::new());
    for piece in stream.chunks(piece_size) {
        frames.push(piece);
        while let Some(event) = frames.next()? {
            events.push(event);
        }
    }
    Ok(events)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saved from kube-apiserver 1.34, in JSON and in protobuf.
    const LISTS: [&[u8]; 2] =
        [include_bytes!("../../testdata/nodes-list.json"), include_bytes!("../../testdata/nodes-list.pb")];
    const WATCHES: [&[u8]; 2] =
        [include_bytes!("../../testdata/nodes-watch.json"), include_bytes!("../../testdata/nodes-watch.pb")];

    #[test]
    fn a_list_reads_the_same_in_both_encodings() {
        let [json, protobuf] = LISTS.map(|reply| Page::read(reply).unwrap());
        assert_eq!(format!("{json:#?}"), format!("{protobuf:#?}"));
        let [bare, full] = &protobuf.nodes[..] else { panic!("{protobuf:?}") };
        assert!(!protobuf.next.is_empty() && bare.is_initialised() && !bare.ready && !bare.deleting);
        assert!(full.ready && full.deleting && full.taints[1].time_added.is_some());
        assert_eq!(full.prefer.as_deref(), Some("network=réseau"));
    }

    #[test]
    fn a_watch_reads_the_same_in_both_encodings_however_it_is_cut() {
        let wanted = events(WATCHES[0], false, usize::MAX).unwrap();
        assert!(matches!(wanted[..], [Event::Changed(_), _, _, _, Event::Deleted(_), Event::Changed(_)]));
        for (stream, is_protobuf) in WATCHES.into_iter().zip([false, true]) {
            for size in [1, 3, 700, usize::MAX] {
                assert_eq!(format!("{:?}", events(stream, is_protobuf, size).unwrap()), format!("{wanted:?}"));
            }
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_never_taken_for_a_smaller_cluster() {
        for length in 0..LISTS[1].len() {
            assert!(Page::read(&LISTS[1][..length]).map_or(true, |page| page.nodes.len() == 2), "{length}");
        }
    }

    #[test]
    fn text_that_is_not_utf8_spoils_only_itself() {
        let reply: Vec<u8> = LISTS[1].to_vec();
        let at = reply.windows(2).position(|pair| pair == "é".as_bytes()).unwrap();
        let page = Page::read(&[&reply[..at], b"\xff\xff", &reply[at + 2..]].concat()).unwrap();
        assert_eq!(page.nodes[1].prefer.as_deref(), Some("network=r\u{fffd}\u{fffd}seau"));
    }

    #[test]
    fn a_node_that_cannot_be_read_in_protobuf_is_named_and_spoils_no_other() {
        let mut reply = LISTS[1].to_vec();
        let condition = reply.windows(7).position(|field| field == b"\x0a\x05Ready").unwrap();
        // No field has the wire type 7.
        reply[condition] = 0x0f;
        let (intact, page) = (Page::read(LISTS[1]).unwrap(), Page::read(&reply).unwrap());
        let ([node], [unreadable]) = (&page.nodes[..], &page.unreadable[..]) else { panic!("{page:?}") };
        assert!(node.name != unreadable.name && intact.nodes.iter().any(|node| node.name == unreadable.name));
    }

    #[test]
    fn damage_never_panics_and_an_endless_event_is_refused() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let [list, watch] = [LISTS[1], WATCHES[1]].map(|intact| {
                let mut bytes = intact.to_vec();
                (0..3).for_each(|_| bytes[random.usize(..intact.len())] = random.u8(..));
                bytes
            });
            let _ = (Page::read(&list), events(&watch, true, 512));
        }
        assert!(events(b"\x01\0\0\0", true, 4).is_err());
        assert!(events(&vec![b' '; EVENT_LIMIT + 1], false, usize::MAX).is_err());
    }
}
