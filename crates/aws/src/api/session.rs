//! Calls to EC2 and the load balancer APIs, with the provider's credentials and connections.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use mooring_cloud::{Backoff, Trouble, TroubleKind};
use tokio::time::{Instant, sleep};

use super::instance::Instance;
use super::pacer::Pacer;
use crate::ec2::{self, Priority};
use crate::instance;
use crate::listing::{ID_FILTER, Wanted};
use crate::provider::Aws;
use crate::query::{Failure, Form, QueryClient};
use crate::search::Searcher;
use crate::xml::{Malformed, Parsed, Xml};

const TRIES_WHEN_BROKEN: u32 = 3;
const BETWEEN_TRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(3));
/// A call that is throttled for this long fails.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    Ec2,
    /// Elastic Load Balancing, for classic load balancers.
    Classic,
    /// Its version 2, for network load balancers.
    Network,
}

pub struct Session {
    aws: Arc<Aws>,
    classic: OnceLock<QueryClient>,
    network: OnceLock<QueryClient>,
    /// The calls for Nodes do not wait for this one.
    ec2_pacer: Pacer,
    elb_pacer: Pacer,
}

/// The instances of a search that may have failed in part.
pub(crate) struct Found<T> {
    by_id: HashMap<String, T>,
    trouble: Option<Trouble>,
}

impl<T> Found<T> {
    pub fn unless_all_failed(self) -> Result<HashMap<String, T>, Trouble> {
        self.trouble.filter(|_| self.by_id.is_empty()).map_or(Ok(self.by_id), Err)
    }

    pub fn unless_any_failed(self) -> Result<HashMap<String, T>, Trouble> {
        self.trouble.map_or(Ok(self.by_id), Err)
    }
}

impl Api {
    pub fn form(self, action: &'static str) -> Form {
        let version = match self {
            Self::Ec2 => ec2::VERSION,
            Self::Classic => "2012-06-01",
            Self::Network => "2015-12-01",
        };
        Form::new(action, version)
    }

    /// What an action's name begins with in an IAM policy.
    pub fn iam_prefix(self) -> &'static str {
        if self == Self::Ec2 { "ec2" } else { "elasticloadbalancing" }
    }
}

impl Session {
    pub(super) fn new(aws: Arc<Aws>) -> Self {
        let (classic, network) = (OnceLock::new(), OnceLock::new());
        Self { aws, classic, network, ec2_pacer: Pacer::default(), elb_pacer: Pacer::default() }
    }

    /// Makes one call, and gives `read` the element that holds its result.
    ///
    /// A write whose answer is lost is not sent again, since the first could land after the caller has moved on.
    pub async fn call<T>(&self, api: Api, form: &Form, read: impl FnMut(&mut Xml) -> Parsed<T>) -> Result<T, Failure> {
        let reply = self.send(api, form).await?;
        read_result(api, form.action, reply.body(), read)
            .map_err(|fault| Failure::malformed(form.action, &reply, &fault))
    }

    /// Makes a call whose reply says only that it worked.
    pub async fn write(&self, api: Api, form: &Form) -> Result<(), Failure> {
        let reply = self.send(api, form).await?;
        let result = open(form.action, reply.body()).and_then(|mut xml| xml.children(|_, _| Ok(())));
        result.map_err(|fault| Failure::malformed(form.action, &reply, &fault))
    }

    /// Boxed, since finding the region takes a large future, which every plan would hold many times over.
    async fn searcher(&self) -> Result<&Searcher, Trouble> {
        Box::pin(self.aws.searcher()).await
    }

    async fn send(&self, api: Api, form: &Form) -> Result<Response<Bytes>, Failure> {
        let searcher = self.searcher().await?;
        let (ec2, region, endpoints) = (&searcher.ec2, &searcher.region, &self.aws.endpoints);
        let (client, pacer) = match api {
            Api::Ec2 => (&ec2.client, &self.ec2_pacer),
            Api::Classic => (self.classic.get_or_init(|| ec2.client.at(endpoints.classic(region))), &self.elb_pacer),
            Api::Network => (self.network.get_or_init(|| ec2.client.at(endpoints.network(region))), &self.elb_pacer),
        };
        let is_read = form.action.starts_with("Describe");
        let started = Instant::now();
        let mut pauses = BETWEEN_TRIES;
        let mut broken_tries = 0;
        loop {
            pacer.wait().await;
            let credentials = Box::pin(ec2.credentials.get()).await?;
            let failure = match client.send(form, &[], &credentials.keys).await {
                Ok(reply) => {
                    pacer.on_success();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            if failure.trouble.kind == TroubleKind::Throttled && started.elapsed() < LONGEST_THROTTLE {
                pacer.on_throttle();
                continue;
            }
            broken_tries += 1;
            let is_worth_repeating = match failure.trouble.kind {
                TroubleKind::Unreachable => is_read || failure.is_server_error(),
                _ => failure.rejects_credentials() && ec2.credentials.discard(&credentials),
            };
            if !is_worth_repeating || broken_tries == TRIES_WHEN_BROKEN {
                return Err(failure);
            }
            sleep(pauses.next_delay()).await;
        }
    }

    /// The instances that EC2 shows and whose records can be read, by id.
    pub async fn instances(&self, ids: &[&str]) -> Result<HashMap<String, Instance>, Trouble> {
        self.instances_as(ids, Instance::of).await?.unless_all_failed()
    }

    /// Each reply is converted as it comes, so that no more than one is held at its full size.
    pub(crate) async fn instances_as<T: Send>(
        &self,
        ids: &[&str],
        convert: impl Fn(&instance::Instance) -> Option<T> + Sync,
    ) -> Result<Found<T>, Trouble> {
        let searcher = self.searcher().await?;
        let mut wanted: Vec<_> = ids.iter().map(|&id| Wanted { zone: None, value: id.to_owned() }).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let mut found = HashMap::new();
        let mut keep = |listed: Vec<instance::Instance>| {
            found.extend(listed.iter().filter_map(|record| Some((record.instance_id.clone(), convert(record)?))));
        };
        let unanswered =
            Box::pin(searcher.lister.list(&searcher.ec2, ID_FILTER, &wanted, Priority::Urgent, &mut keep)).await;
        Ok(Found { by_id: found, trouble: unanswered.into_values().next() })
    }

    /// The instance that this process runs on. `None` if the metadata service is switched off.
    pub async fn own_instance(&self) -> Result<Option<Instance>, Trouble> {
        Ok(Box::pin(self.searcher().await?.own_instance()).await?.and_then(Instance::of))
    }
}

/// EC2 puts a result in the root element, and the load balancer APIs in a child of it.
fn read_result<T>(api: Api, action: &str, body: &[u8], mut read: impl FnMut(&mut Xml) -> Parsed<T>) -> Parsed<T> {
    // A stray byte in one tag must not fail the reply.
    let text = String::from_utf8_lossy(body);
    let mut xml = open(action, text.as_bytes())?;
    if api == Api::Ec2 {
        return read(&mut xml);
    }
    xml.child(&format!("{action}Result"), read)?.ok_or(Malformed::Lacks("result"))
}

/// A reply counts only if it is this call's own: a gateway's page must not pass for a success or an empty list.
fn open<'a>(action: &str, body: &'a [u8]) -> Parsed<Xml<'a>> {
    let (xml, root) = Xml::open(body)?;
    if root.strip_suffix("Response") != Some(action) {
        return Err(Malformed::Invalid("root element"));
    }
    Ok(xml)
}
