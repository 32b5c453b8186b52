//! Zone and region, from the tags on a VM and on what is above it. Tags have an API and a session of their own.

mod choice;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::Engine;
use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use mooring_cloud::{Trouble, TroubleKind, lock};
use mooring_core::Machine;
use mooring_input::Record;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::choice::{Tag, Tagging};
use crate::config::Categories;
use crate::credentials::{Credential, Credentials};
use crate::login::{Api, LockoutGuard, Login};
use crate::reading::Reading;
use crate::vim::{Client, Ref, bad_reply, bad_status};

const OBJECTS_PER_CALL: usize = 2000;
const CALLS_AT_ONCE: usize = 8;
/// How long the name of a tag or category is believed. Which objects carry a tag is never cached.
const NAME_LIFETIME: Duration = Duration::from_secs(600);
/// The longest that tags may hold up addresses, plus a little for each VM.
const TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT_PER_VM: Duration = Duration::from_millis(5);
/// After a timeout, lookups go without tags for this long.
const PAUSE_AFTER_TIMEOUT: Duration = Duration::from_secs(15);

/// The parent of each object above some VMs.
pub(crate) type Parents = HashMap<Arc<Ref>, Option<Ref>>;

pub(crate) struct Tags {
    login: Login<Rest>,
    categories: Categories,
    names: Mutex<Names>,
    timed_out_at: Mutex<Option<Instant>>,
}

struct Rest(Client);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Tag,
    Category,
}

#[derive(Default, Deserialize)]
struct Description {
    name: String,
    #[serde(default)]
    category_id: String,
}

#[derive(Deserialize)]
struct Attached {
    object_id: ObjectId,
    tag_ids: Option<Record<Vec<String>>>,
}

#[derive(Deserialize)]
struct ObjectId {
    id: String,
}

/// Tags and categories by id, each with when it was read.
type Names = HashMap<(Kind, String), (Arc<Description>, Instant)>;

/// Tags or categories by id. One that cannot be read does not spoil the others.
type Descriptions = HashMap<String, Result<Arc<Description>, Trouble>>;

/// Orders what is above a VM: its host, its resource pools, the cluster, folders, the datacenter and the folders above.
pub(crate) fn nearest_first(placement: &[Option<Ref>], parents: &Parents) -> Vec<Arc<Ref>> {
    let mut ranked: Vec<(u8, &Arc<Ref>)> = Vec::new();
    for start in placement {
        let mut next = start.as_ref();
        let mut above_datacenter = false;
        while let Some((object, parent)) = next.and_then(|object| parents.get_key_value(object)) {
            if ranked.iter().any(|(_, known)| *known == object) {
                break;
            }
            above_datacenter |= object.kind == "Datacenter";
            let rank = match object.kind.as_str() {
                _ if above_datacenter => 4,
                "HostSystem" => 0,
                "ResourcePool" | "VirtualApp" => 1,
                "Folder" => 3,
                _ => 2,
            };
            ranked.push((rank, object));
            next = parent.as_ref();
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.iter().map(|&(_, object)| object.clone()).collect()
}

impl Tags {
    /// `None` if no category is configured.
    pub fn new(
        client: &Client,
        credentials: &Arc<Credentials>,
        categories: &Categories,
        lockout: &Arc<LockoutGuard>,
    ) -> Option<Self> {
        (*categories != Categories::default()).then(|| Self {
            login: Login::new(Rest(client.clone()), credentials.clone(), lockout.clone()),
            categories: categories.clone(),
            names: Mutex::default(),
            timed_out_at: Mutex::default(),
        })
    }

    pub async fn close(&self) {
        self.login.close().await;
    }

    /// Sets zone and region. A failure only marks them as pending.
    pub async fn label(&self, mut machines: Vec<(&Reading, &mut Machine)>) {
        let readings: Vec<&Reading> = machines.iter().map(|&(reading, _)| reading).collect();
        let tagging = self.read_in_time(&readings).await;
        for (reading, machine) in &mut machines {
            match &tagging {
                Ok(tagging) => {
                    machine.zone = tagging.nearest(reading, self.categories.zone.as_deref(), "zone", machine);
                    machine.region = tagging.nearest(reading, self.categories.region.as_deref(), "region", machine);
                }
                Err(trouble) => {
                    machine.labels_pending = true;
                    machine.notes.push(format!("The zone and region tags cannot be read: {trouble}."));
                }
            }
        }
    }

    async fn read_in_time(&self, readings: &[&Reading]) -> Result<Tagging, Trouble> {
        let is_paused = lock(&self.timed_out_at).is_some_and(|at| at.elapsed() < PAUSE_AFTER_TIMEOUT);
        if !is_paused {
            let timeout = TIMEOUT + TIMEOUT_PER_VM * readings.len() as u32;
            match tokio::time::timeout(timeout, self.read(readings)).await {
                Ok(result) => return result,
                Err(_) => *lock(&self.timed_out_at) = Some(Instant::now()),
            }
        }
        Err(Trouble::new(TroubleKind::Unreachable, "vCenter's tagging service does not answer in time"))
    }

    async fn read(&self, readings: &[&Reading]) -> Result<Tagging, Trouble> {
        let mut objects: HashSet<(&str, &str)> = HashSet::new();
        for reading in readings {
            objects.insert(("VirtualMachine", &reading.id));
            objects.extend(reading.ancestors.iter().map(|object| (object.kind.as_str(), object.id.as_str())));
        }
        let objects: Vec<_> = objects.into_iter().collect();
        let calls: Vec<_> = objects.chunks(OBJECTS_PER_CALL).map(|objects| self.attached(objects)).collect();
        let (attached, ()) = futures::join!(try_join_all(calls), self.renew_names());
        let attached: Vec<Attached> = attached?.into_iter().flatten().collect();

        let tag_ids = attached.iter().filter_map(|object| object.tag_ids.as_ref()?.as_result().ok());
        let tags = self.describe(Kind::Tag, tag_ids.flatten().cloned().collect()).await;
        let category_ids = tags.values().flatten().map(|tag| tag.category_id.clone()).filter(|id| !id.is_empty());
        let categories = self.describe(Kind::Category, category_ids.collect()).await;

        let mut tagging = Tagging {
            by_object: HashMap::new(),
            readable_categories: categories.values().flatten().map(|category| category.name.clone()).collect(),
        };
        for object in attached {
            let own = match object.tag_ids.map(Record::into_result) {
                None => Vec::new(),
                Some(Ok(ids)) => ids.iter().filter_map(|id| tag(id, &tags, &categories)).collect(),
                Some(Err(_)) => vec![Tag::Unreadable(bad_reply("ListAttachedTags", "its tag_ids are no list of ids"))],
            };
            tagging.by_object.insert(object.object_id.id, own);
        }
        Ok(tagging)
    }

    async fn attached(&self, objects: &[(&str, &str)]) -> Result<Vec<Attached>, Trouble> {
        const CALL: &str = "ListAttachedTags";
        let objects: Vec<_> = objects.iter().map(|(kind, id)| json!({"type": kind, "id": id}).to_string()).collect();
        let body = Bytes::from(format!("{{\"object_ids\":[{}]}}", objects.join(",")));
        let path = "tagging/tag-association?~action=list-attached-tags-on-objects";
        let attached: Option<_> = self.login.api().value(CALL, &self.send(CALL, Method::POST, path, body).await?)?;
        Ok(attached.unwrap_or_default())
    }

    /// Drops the names that are too old, and reads some of them again before they are needed, to save round trips.
    async fn renew_names(&self) {
        let old: Vec<_> = lock(&self.names).extract_if(|_, (_, at)| at.elapsed() > NAME_LIFETIME).collect();
        let calls = old.iter().take(2 * CALLS_AT_ONCE).map(|((kind, id), _)| self.describe_one(*kind, id));
        join_all(calls.collect::<Vec<_>>()).await;
    }

    async fn describe(&self, kind: Kind, ids: HashSet<String>) -> Descriptions {
        let call = |id: String| async move {
            let description = self.describe_one(kind, &id).await;
            (id, description)
        };
        let calls: Vec<_> = ids.into_iter().map(call).collect();
        stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).collect().await
    }

    async fn describe_one(&self, kind: Kind, id: &str) -> Result<Arc<Description>, Trouble> {
        let known = lock(&self.names).get(&(kind, id.to_owned())).map(|(description, _)| description.clone());
        if let Some(description) = known {
            return Ok(description);
        }
        let (call, path) = if kind == Kind::Tag { ("GetTag", "tag") } else { ("GetTagCategory", "category") };
        let escaped = url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>().replace("%3A", ":");
        let reply = self.send(call, Method::GET, &format!("tagging/{path}/id:{escaped}"), Bytes::new()).await?;
        let is_own_refusal = serde_json::from_slice::<Refusal>(reply.body()).is_ok();
        match reply.status() {
            // One that was just deleted names no zone.
            StatusCode::NOT_FOUND if is_own_refusal => Ok(Arc::default()),
            StatusCode::FORBIDDEN if is_own_refusal => {
                let message = format!(
                    "the user may not read the {path} {id}. \
                     Fix: give it the Read-only role on that {path}, or as a global permission"
                );
                Err(Trouble::new(TroubleKind::Denied, message))
            }
            _ => {
                let description: Arc<Description> = self.login.api().value(call, &reply)?;
                lock(&self.names).insert((kind, id.to_owned()), (description.clone(), Instant::now()));
                Ok(description)
            }
        }
    }

    async fn send(
        &self,
        call: &'static str,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Bytes>, Trouble> {
        let api = self.login.api();
        let send_in = async |session: Arc<HeaderValue>| {
            let request = api.request(method.clone(), path, (SESSION_HEADER, &session), body.clone())?;
            api.0.http.send_retrying(call, request).await
        };
        let session = self.login.session().await?;
        let reply = send_in(session.clone()).await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        self.login.expired(&session);
        send_in(self.login.session().await?).await
    }
}

/// The API's own form of an error.
#[derive(Deserialize)]
struct Refusal {
    #[serde(rename = "type")]
    _kind: String,
}

/// `None` for a tag that was just deleted.
fn tag(id: &str, tags: &Descriptions, categories: &Descriptions) -> Option<Tag> {
    let tag = match tags.get(id)? {
        Ok(tag) => tag,
        Err(trouble) => return Some(Tag::Unreadable(trouble.clone())),
    };
    Some(match categories.get(&tag.category_id)? {
        Ok(category) => Tag::Named { category: category.name.clone(), name: tag.name.clone() },
        Err(trouble) => Tag::InUnreadableCategory(trouble.clone()),
    })
}

const SESSION_HEADER: &str = "vmware-api-session-id";

impl Rest {
    fn request(
        &self,
        method: Method,
        path: &str,
        (name, secret): (&str, &HeaderValue),
        body: Bytes,
    ) -> Result<Request<Bytes>, Trouble> {
        let mut secret = secret.clone();
        secret.set_sensitive(true);
        let url = format!("https://{}/rest/com/vmware/cis/{path}", self.0.authority);
        let request = Request::builder().method(method).uri(url).header(name, secret);
        request.header(header::CONTENT_TYPE, "application/json").body(body).map_err(|error| bad_reply("tagging", error))
    }

    fn value<T: DeserializeOwned>(&self, call: &str, reply: &Response<Bytes>) -> Result<T, Trouble> {
        #[derive(Deserialize)]
        #[serde(bound = "T: DeserializeOwned")]
        struct Wrapped<T> {
            // Naming the function makes the field required even where `T` is an `Option`.
            #[serde(deserialize_with = "T::deserialize")]
            value: T,
        }
        if reply.status() != StatusCode::OK {
            return Err(bad_status(call, &self.0.authority, reply.status()));
        }
        let wrapped = serde_json::from_slice::<Wrapped<T>>(reply.body());
        wrapped.map(|wrapped| wrapped.value).map_err(|_| bad_reply(call, "it is not the expected JSON"))
    }
}

#[async_trait]
impl Api for Rest {
    type Session = HeaderValue;

    async fn log_in(&self, credential: &Credential) -> Result<Option<HeaderValue>, Trouble> {
        const CALL: &str = "CreateTaggingSession";
        let header = |text: String| HeaderValue::try_from(text).map_err(|error| bad_reply(CALL, error));
        let pair = format!("{}:{}", credential.user, credential.password.expose_secret());
        let basic = header(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))?;
        let mut request = self.request(Method::POST, "session", ("authorization", &basic), Bytes::new())?;
        // The API's reference requires it here, as a guard against requests forged in a browser.
        request.headers_mut().insert("vmware-use-header-authn", HeaderValue::from_static("true"));
        let reply = self.0.http.send_retrying(CALL, request).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            return Ok(None);
        }
        header(self.value(CALL, &reply)?).map(Some)
    }

    async fn log_out(&self, session: &HeaderValue) {
        if let Ok(request) = self.request(Method::DELETE, "session", (SESSION_HEADER, session), Bytes::new()) {
            // One that stays open expires by itself.
            let _ = self.0.http.send("DeleteTaggingSession", request).await;
        }
    }
}
