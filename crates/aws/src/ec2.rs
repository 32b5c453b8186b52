//! The EC2 calls that tell of machines, with paging and retries.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use mooring_cloud::{Backoff, FailedTry, OptionalCall, PageBudget, Retry, Trouble, TroubleKind, lock};
use mooring_input::MIB;
use tokio::time::{Instant, sleep_until};

use crate::credentials::{Credentials, Session};
use crate::instance::Instance;
use crate::query::{Failure, Form, QueryClient};
use crate::xml::{Malformed, Parsed, Xml};

/// The most values that EC2 takes in the filters of one call.
pub(crate) const MOST_FILTER_VALUES: usize = 200;
pub(crate) const MOST_TOPOLOGY_IDS: usize = 100;
/// In bytes, for all the pages of one call together. It bounds the memory that a call takes.
pub(crate) const LARGEST_REPLY: usize = 4 * MIB;

pub(crate) const VERSION: &str = "2016-11-15";
const TRIES_WHEN_THROTTLED: u32 = 7;
const TRIES_WHEN_BROKEN: u32 = 3;
const BETWEEN_TRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(3));
/// No new try starts after this long.
const RETRY_WINDOW: Duration = Duration::from_secs(20);

pub(crate) struct Action {
    name: &'static str,
    /// The element of the reply that holds the results.
    list: &'static str,
}

pub(crate) const DESCRIBE_INSTANCES: Action = Action { name: "DescribeInstances", list: "reservationSet" };
const DESCRIBE_ZONES: Action = Action { name: "DescribeAvailabilityZones", list: "availabilityZoneInfo" };
const DESCRIBE_TOPOLOGY: Action = Action { name: "DescribeInstanceTopology", list: "instanceSet" };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Priority {
    /// A Node is waiting for the answer.
    Urgent,
    /// Holds back while any call is waiting out a throttle, which leaves the account's budget to urgent calls.
    Background,
    /// As `Urgent`, but a server error is not retried: the next refresh asks again.
    Optional,
}

pub(crate) struct Page<T> {
    pub items: Vec<T>,
    pub next_token: String,
}

/// All the pages of one call.
pub(crate) struct Listed<T> {
    pub items: Vec<T>,
    pub bytes: usize,
}

pub(crate) enum Selection<'a> {
    /// Every instance that fits one of the values. An unknown value fails nobody else.
    Filter { name: &'static str, values: Vec<&'a str> },
    /// One unknown id fails the call.
    Ids(Vec<&'a str>),
}

pub(crate) struct Ec2 {
    pub client: QueryClient,
    pub credentials: Credentials,
    throttled_until: Mutex<Instant>,
    /// The parameter `IncludeManagedResources`, which an older endpoint refuses.
    managed_resources: OptionalCall,
}

impl Ec2 {
    pub(crate) fn new(client: QueryClient, credentials: Credentials) -> Self {
        Self {
            client,
            credentials,
            throttled_until: Mutex::new(Instant::now()),
            managed_resources: OptionalCall::default(),
        }
    }

    pub(crate) async fn instances(
        &self,
        selection: &Selection<'_>,
        priority: Priority,
    ) -> Result<Listed<Instance>, Failure> {
        let form = selection.form();
        if self.managed_resources.is_due() {
            // An account may hide the instances that AWS services manage, whose Nodes would then look dead.
            match self.describe(form.clone().with("IncludeManagedResources", "true"), priority).await {
                Err(failure) if failure.code == "UnknownParameter" => self.managed_resources.refused(
                    "This EC2 endpoint does not know IncludeManagedResources, so instances are listed without it",
                ),
                outcome => return outcome,
            }
        }
        self.describe(form, priority).await
    }

    async fn describe(&self, form: Form, priority: Priority) -> Result<Listed<Instance>, Failure> {
        let reservations = self.all_pages(&DESCRIBE_INSTANCES, form, priority, Instance::read_reservation).await?;
        Ok(Listed { items: reservations.items.into_iter().flatten().collect(), bytes: reservations.bytes })
    }

    /// The name and id of each zone.
    pub(crate) async fn zones(&self) -> Result<Vec<[String; 2]>, Failure> {
        let form = Form::new(DESCRIBE_ZONES.name, VERSION);
        Ok(self
            .all_pages(&DESCRIBE_ZONES, form, Priority::Optional, |xml| xml.fields(["zoneName", "zoneId"]))
            .await?
            .items)
    }

    /// The network nodes of those instances that have some, from the top layer down.
    pub(crate) async fn topology(&self, ids: &[String]) -> Result<Vec<(String, Vec<String>)>, Failure> {
        let form = Form::new(DESCRIBE_TOPOLOGY.name, VERSION).with_list("InstanceId", ids);
        Ok(self.all_pages(&DESCRIBE_TOPOLOGY, form, Priority::Optional, read_topology).await?.items)
    }

    async fn all_pages<T>(
        &self,
        action: &Action,
        first: Form,
        priority: Priority,
        item: fn(&mut Xml) -> Parsed<T>,
    ) -> Result<Listed<T>, Failure> {
        let bad_reply =
            |problem: &str| Trouble::new(TroubleKind::BadReply, format!("the pages of {} {problem}", action.name));
        let mut listed = Listed { items: Vec::new(), bytes: 0 };
        let (mut form, mut tokens, mut budget) = (first.clone(), HashSet::new(), PageBudget::new(action.name));
        loop {
            let reply = self.call(&form, priority).await?;
            listed.bytes += reply.body().len();
            if listed.bytes > LARGEST_REPLY {
                let trouble = bad_reply(&format!("add up to more than the limit of {} MiB", LARGEST_REPLY / MIB));
                return Err(Failure { is_too_large: true, ..trouble.into() });
            }
            let page = read_page(action, reply.body(), item)
                .map_err(|fault| Failure::malformed(action.name, &reply, &fault))?;
            let count = page.items.len();
            listed.items.extend(page.items);
            if page.next_token.is_empty() {
                return Ok(listed);
            }
            budget.count_page(count)?;
            form = first.clone().with("NextToken", &page.next_token);
            if !tokens.insert(page.next_token) {
                return Err(bad_reply("never end").into());
            }
        }
    }

    async fn call(&self, form: &Form, priority: Priority) -> Result<Response<Bytes>, Failure> {
        let mut stagger = BETWEEN_TRIES;
        let attempt = || self.try_call(form, priority, stagger.next_delay());
        let mut tries = Tries::default();
        let delay_after = |error: &CallError, failed: FailedTry| {
            self.prepare_retry(error, priority, &mut tries, failed.delay).then_some(failed.delay)
        };
        Retry::new(BETWEEN_TRIES, RETRY_WINDOW).run(attempt, delay_after).await.map_err(|error| match error {
            CallError::NoCredentials(trouble) => trouble.into(),
            CallError::Failed { failure, .. } => failure,
        })
    }

    /// `stagger` keeps the background calls that waited out a throttle from all starting at its end.
    async fn try_call(&self, form: &Form, priority: Priority, stagger: Duration) -> Result<Response<Bytes>, CallError> {
        let throttled_until = *lock(&self.throttled_until);
        if priority == Priority::Background && throttled_until > Instant::now() {
            sleep_until(throttled_until + stagger).await;
        }
        let session = self.credentials.get().await.map_err(CallError::NoCredentials)?;
        let result = self.client.send(form, &[], &session.keys).await;
        result.map_err(|failure| CallError::Failed { failure, session })
    }

    /// Counts a failure, notes a throttle and drops rejected keys. Says whether to try again after `delay`.
    fn prepare_retry(&self, error: &CallError, priority: Priority, tries: &mut Tries, delay: Duration) -> bool {
        let CallError::Failed { failure, session } = error else { return false };
        match failure.trouble.kind {
            TroubleKind::Throttled => {
                let mut until = lock(&self.throttled_until);
                *until = (*until).max(Instant::now() + delay);
                tries.throttled += 1;
                tries.throttled < TRIES_WHEN_THROTTLED
            }
            TroubleKind::Unreachable => {
                tries.broken += 1;
                tries.broken < TRIES_WHEN_BROKEN && priority != Priority::Optional
            }
            _ => failure.rejects_credentials() && self.credentials.discard(session),
        }
    }
}

enum CallError {
    NoCredentials(Trouble),
    Failed { failure: Failure, session: Arc<Session> },
}

/// The failed tries of one call, by cause.
#[derive(Default)]
struct Tries {
    throttled: u32,
    broken: u32,
}

impl Selection<'_> {
    fn form(&self) -> Form {
        let form = Form::new(DESCRIBE_INSTANCES.name, VERSION);
        match self {
            Self::Filter { name, values } => form
                .with("MaxResults", "1000")
                .with("Filter.1.Name", name)
                .with_list("Filter.1.Value", values.iter().map(|value| literal(value))),
            // EC2 refuses `MaxResults` beside ids.
            Self::Ids(ids) => form.with_list("InstanceId", ids),
        }
    }
}

/// A reply counts only if it is whole and is this call's own: anything less must not pass for an empty list.
pub(crate) fn read_page<T>(action: &Action, body: &[u8], item: fn(&mut Xml) -> Parsed<T>) -> Parsed<Page<T>> {
    // A stray byte in one tag must not fail the page.
    let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(body);
    let (mut xml, root) = Xml::open(text.as_bytes())?;
    if root.strip_suffix("Response") != Some(action.name) {
        return Err(Malformed::Invalid("root element"));
    }
    let (mut items, mut next_token) = (None, String::new());
    xml.children(|xml, name| {
        match name {
            "nextToken" => next_token = xml.text()?,
            _ if name == action.list => items = Some(xml.list(item)?),
            _ => {}
        }
        Ok(())
    })?;
    Ok(Page { items: items.ok_or(Malformed::Lacks(action.list))?, next_token })
}

fn read_topology(xml: &mut Xml) -> Parsed<(String, Vec<String>)> {
    xml.record(|(id, nodes): &mut (String, Vec<String>), xml, name| {
        match name {
            "instanceId" => *id = xml.text()?,
            "networkNodeSet" => *nodes = xml.list(Xml::text)?,
            _ => {}
        }
        Ok(())
    })
}

/// Escapes the wildcards of a filter value.
fn literal(value: &str) -> String {
    value.replace('\\', "\\\\").replace('*', "\\*").replace('?', "\\?")
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = "<DescribeInstancesResponse xmlns='http://ec2.amazonaws.com/doc/2016-11-15/'><reservationSet>\
        <item><instancesSet><item><instanceId>i-1</instanceId><tagSet>\
        <item><key>KubernetesCluster</key><value>old</value></item><item><key>Name</key><value>n</value></item>\
        <item><key>kubernetes.io/cluster/new</key><value/></item></tagSet></item></instancesSet></item>\
        </reservationSet><nextToken>t</nextToken></DescribeInstancesResponse>";

    fn read(body: &str) -> Parsed<Page<Vec<Instance>>> {
        read_page(&DESCRIBE_INSTANCES, body.as_bytes(), Instance::read_reservation)
    }

    #[test]
    fn a_reply_cut_anywhere_is_an_error() {
        let whole = read(REPLY).unwrap();
        assert_eq!((&*whole.next_token, &whole.items[0][0].clusters[..]), ("t", &["old".into(), "new".into()][..]));
        for length in 0..REPLY.len() {
            assert!(read(&REPLY[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn a_reply_that_is_not_ec2s_own_is_never_an_empty_list() {
        for body in ["<html><reservationSet/></html>", "<DescribeInstancesResponse/>", "{}"] {
            assert!(read(body).is_err(), "{body}");
        }
        assert!(
            read("<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>").unwrap().items.is_empty()
        );
    }

    #[test]
    fn a_record_that_lacks_its_id_is_kept_as_unreadable_and_a_stray_byte_harms_nothing() {
        for odd in [REPLY.replace("<instanceId>i-1</instanceId>", ""), REPLY.replace("instancesSet", "other")] {
            assert_eq!(read(&odd).unwrap().items[0][0].unreadable_field(), Some("instanceId"));
        }
        let (before, after) = REPLY.split_once("Name").unwrap();
        let body = [before.as_bytes(), b"\xe9", after.as_bytes()].concat();
        let page = read_page(&DESCRIBE_INSTANCES, &body, Instance::read_reservation).unwrap();
        assert_eq!(page.items, read(REPLY).unwrap().items);
    }

    #[test]
    fn filter_values_have_no_wildcards() {
        assert_eq!(literal(r"a*?\"), r"a\*\?\\");
    }
}
