//! A fake EC2 that checks signatures and keeps the real one's limits.

mod balancers;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use super::elb::Elb;
use super::instance::{id_of, shuffled, zone_id_of};
use super::query::{Api, Call, Refusal, refusal};
use super::{ACCOUNT, CLUSTER, Iam, Instance, Key, REGION, VPC};
use crate::Launch;
use crate::balancers::Observer;
use crate::fake::{FakeCloud, FakeMachine, FakeServer, Request, Response};

/// The filters that are answered from an index, so that a call costs no more in a large account.
const INDEXED: [&str; 3] = ["instance-id", "private-dns-name", "private-ip-address"];
const INSTANCE_ACTIONS: [&str; 3] = ["DescribeInstances", "DescribeAvailabilityZones", "DescribeInstanceTopology"];
const SCANNED: [&str; 3] = ["instance-state-name", "vpc-id", "tag-key"];

pub struct FakeEc2 {
    server: FakeServer,
    sts: FakeServer,
    iam: Iam,
    key: Key,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    instances: BTreeMap<String, Arc<Instance>>,
    /// From a filter and a value to instance ids.
    index: HashMap<(&'static str, String), BTreeSet<String>>,
    calls: u32,
    throttled: usize,
    throttle_every: Option<u32>,
    calls_a_second: Option<usize>,
    admitted: VecDeque<Instant>,
    shuffler: Option<fastrand::Rng>,
    page_size: Option<usize>,
    fail_later_pages: bool,
    wrong_account: bool,
    empty_pages: usize,
    disrupted_zone: Option<String>,
    lacks_managed_resources: bool,
    /// By instance id.
    garbled: HashMap<String, Garbling>,
    elb: Elb,
    observer: Option<Observer>,
    more_config: String,
}

/// A replacement in the XML of one instance.
#[derive(Clone)]
struct Garbling {
    from: String,
    to: String,
}

/// A call's parameters, with numbered lists gathered under their stem: `Filter.1.Value`, `InstanceId`.
struct Parameters(HashMap<String, Vec<String>>);

impl FakeEc2 {
    pub async fn start() -> Self {
        Self::start_with(None).await
    }

    /// Serves over TLS if given settings.
    pub async fn start_with(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let (iam, state) = (Iam::default(), Arc::new(Mutex::new(State::default())));
        let handler = {
            let (iam, state) = (iam.clone(), state.clone());
            move |request: &Request| iam.dated(answer(request, &iam, &state))
        };
        Self { server: FakeServer::start(tls, handler).await, sts: iam.sts().await, key: iam.user("lab"), iam, state }
    }

    pub fn iam(&self) -> &Iam {
        &self.iam
    }

    pub fn sts(&self) -> &FakeServer {
        &self.sts
    }

    /// The key of the user `lab`.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Adds an instance, or replaces the one with its id.
    pub fn put_instance(&self, instance: &Instance) {
        self.remove_instance(&instance.id);
        let mut state = self.state();
        for filter in INDEXED {
            if let Some(value) = value_of(instance, filter) {
                state.index.entry((filter, value)).or_default().insert(instance.id.clone());
            }
        }
        state.instances.insert(instance.id.clone(), Arc::new(instance.clone()));
    }

    pub fn remove_instance(&self, id: &str) {
        let mut state = self.state();
        let Some(instance) = state.instances.remove(id) else { return };
        for key in INDEXED.into_iter().filter_map(|filter| Some((filter, value_of(&instance, filter)?))) {
            state.index.entry(key).or_default().remove(id);
        }
    }

    /// Throttles calls beyond this many in any one second.
    pub fn limit_rate(&self, calls_a_second: Option<usize>) {
        self.state().calls_a_second = calls_a_second;
    }

    /// How many calls have been throttled so far.
    pub fn throttled_calls(&self) -> usize {
        self.state().throttled
    }

    /// Gives pages of at most this many instances, whatever was asked for.
    pub fn set_page_size(&self, size: Option<usize>) {
        self.state().page_size = size;
    }

    /// Starts each listing with this many pages that hold only a next token, as filters in a large account can.
    pub fn set_empty_pages(&self, count: usize) {
        self.state().empty_pages = count;
    }

    /// While a zone is disrupted, DescribeInstances fails unless it names instance ids, all of other zones.
    pub fn disrupt_zone(&self, zone: Option<&str>) {
        self.state().disrupted_zone = zone.map(str::to_owned);
    }

    /// Refuses the parameter `IncludeManagedResources`, as an endpoint that is older than it does.
    pub fn lack_managed_resources(&self) {
        self.state().lacks_managed_resources = true;
    }

    /// Replaces the first `from` in an instance's XML.
    pub fn garble(&self, id: &str, from: &str, to: &str) {
        self.state().garbled.insert(id.to_owned(), Garbling { from: from.to_owned(), to: to.to_owned() });
    }

    /// Whose key signed the latest call.
    pub fn last_principal(&self) -> Option<String> {
        Some(self.iam.key_of(self.server.requests().last()?)?.principal)
    }

    /// The `[Global]` section that [`launch`](FakeCloud::launch) writes. With it the stock controller needs no
    /// metadata service either.
    pub fn config(&self) -> String {
        format!(
            "[Global]\nRegion = {REGION}\nVPC = {VPC}\nKubernetesClusterID = {CLUSTER}\n\
             RoleARN = arn:aws:iam::{ACCOUNT}:role/controller\n{}",
            self.state().more_config
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl FakeCloud for FakeEc2 {
    fn provider(&self) -> &'static str {
        "aws"
    }

    fn launch(&self) -> Launch {
        Launch::new(["--cloud-provider=aws", "--cloud-config=cloud.conf"])
            .file("cloud.conf", self.config())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.sts.url())
            .env("AWS_ACCESS_KEY_ID", &self.key.id)
            .env("AWS_SECRET_ACCESS_KEY", &self.key.secret)
            // Every other service comes here too, so that no controller can stray to a real endpoint.
            .env("AWS_ENDPOINT_URL", self.server.url())
            .env("AWS_ENDPOINT_URL_STS", self.sts.url())
    }

    fn server(&self) -> &FakeServer {
        &self.server
    }

    fn put(&self, machine: &FakeMachine) {
        let mut instance = Instance::from(machine);
        let state = self.state();
        for eni in &mut instance.enis {
            let mut subnets = state.elb.account.subnets.iter();
            if let Some((id, _)) = subnets.find(|(_, subnet)| eni.addresses.iter().any(|ip| subnet.range.contains(ip)))
            {
                (eni.vpc, eni.subnet) = (VPC.to_owned(), id.clone());
            }
        }
        drop(state);
        self.put_instance(&instance);
    }

    fn remove(&self, machine: &FakeMachine) {
        self.remove_instance(&id_of(machine.id));
    }

    fn provider_id(&self, machine: &FakeMachine) -> String {
        Instance::from(machine).provider_id()
    }

    fn throttle_every(&self, n: Option<u32>) {
        self.state().throttle_every = n;
    }

    fn reorder_lists(&self, seed: Option<u64>) {
        self.state().shuffler = seed.map(fastrand::Rng::with_seed);
    }

    fn fail_later_pages(&self, on: bool) {
        self.state().fail_later_pages = on;
    }

    fn expire_credentials(&self) {
        self.iam.expire_sessions();
    }

    /// While on, the machine's first ENI has the device index -1, so the order of its NICs cannot be read.
    fn spoil_record(&self, machine: &FakeMachine, on: bool) {
        let id = id_of(machine.id);
        if on {
            self.garble(&id, "<deviceIndex>0<", "<deviceIndex>-1<");
        } else {
            self.state().garbled.remove(&id);
        }
    }

    fn wrong_project(&self, on: bool) {
        self.state().wrong_account = on;
    }
}

fn answer(request: &Request, iam: &Iam, state: &Mutex<State>) -> Response {
    let call = Call::of(request);
    if let Err(code) = iam.verify(request, call.api.service()) {
        let (status, code) = if call.api == Api::Ec2 { (401, code) } else { (403, super::iam::sts_code(code)) };
        return call.api.refuse(Refusal { status, ..refusal(code, "The credentials could not be validated.") });
    }
    if let Err(throttling) = state.lock().unwrap().admit(call.api) {
        return call.api.refuse(throttling);
    }
    if !INSTANCE_ACTIONS.contains(&call.action.as_str()) {
        let outcome = state.lock().unwrap().serve_balancers(&call);
        return call.answer(outcome);
    }
    about_instances(request, state).map_or_else(|refusal| call.api.refuse(refusal), |xml| Response::xml(200, xml))
}

fn about_instances(request: &Request, state: &Mutex<State>) -> Result<String, Refusal> {
    let parameters = Parameters::of(request);
    let action = parameters.one("Action").unwrap_or_default();
    let namespace = "http://ec2.amazonaws.com/doc/2016-11-15/";
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{action}Response xmlns=\"{namespace}\">");
    xml.extend(["<requestId>", &crate::unique(""), "</requestId>"]);
    let mut state = state.lock().unwrap();
    match action {
        "DescribeInstances" => {
            let (page, next_token) = state.describe(&parameters)?;
            let mut shuffler = state.shuffler.as_mut().map(fastrand::Rng::fork);
            let (garbled, unchecked) = (state.garbled.clone(), state.elb.account.unchecked_enis.clone());
            drop(state);
            xml.push_str("<reservationSet>");
            for instance in shuffled(page.iter(), &mut shuffler) {
                xml.extend(["<item><reservationId>r-", &instance.id[2..], "</reservationId><ownerId>", ACCOUNT]);
                xml.push_str("</ownerId><groupSet/><instancesSet>");
                let start = xml.len();
                instance.write(&mut xml, &unchecked, &mut shuffler);
                if let Some(Garbling { from, to }) = garbled.get(&instance.id) {
                    let record = xml.split_off(start);
                    xml.push_str(&record.replacen(from, to, 1));
                }
                xml.push_str("</instancesSet></item>");
            }
            xml.push_str("</reservationSet>");
            xml.extend(next_token.map(|token| format!("<nextToken>{token}</nextToken>")));
        }
        "DescribeAvailabilityZones" => {
            let zone = |letter| {
                let name = format!("{REGION}{letter}");
                format!(
                    "<item><zoneName>{name}</zoneName><zoneId>{}</zoneId><zoneState>available</zoneState>\
                     <regionName>{REGION}</regionName><zoneType>availability-zone</zoneType></item>",
                    zone_id_of(&name)
                )
            };
            xml.extend([
                "<availabilityZoneInfo>",
                &('a'..='f').map(zone).collect::<String>(),
                "</availabilityZoneInfo>",
            ]);
        }
        _ => xml.extend(["<instanceSet>", &state.topology(&parameters)?, "</instanceSet>"]),
    }
    Ok(xml + &format!("</{action}Response>"))
}

impl State {
    fn admit(&mut self, api: Api) -> Result<(), Refusal> {
        self.calls += 1;
        self.admitted.retain(|when| when.elapsed() < Duration::from_secs(1));
        let is_over_rate = self.calls_a_second.is_some_and(|limit| self.admitted.len() >= limit);
        if is_over_rate || self.throttle_every.is_some_and(|n| self.calls.is_multiple_of(n)) {
            self.throttled += 1;
            return Err(match api {
                Api::Ec2 => Refusal { status: 503, ..refusal("RequestLimitExceeded", "Request limit exceeded.") },
                _ => refusal("Throttling", "Rate exceeded"),
            });
        }
        self.admitted.extend(self.calls_a_second.map(|_| Instant::now()));
        Ok(())
    }

    fn visible(&self, id: &str) -> Option<&Arc<Instance>> {
        self.instances.get(id).filter(|_| !self.wrong_account)
    }

    fn meets_disruption(&self, ids: &[String]) -> bool {
        let Some(zone) = &self.disrupted_zone else { return false };
        ids.is_empty() || ids.iter().filter_map(|id| self.visible(id)).any(|instance| instance.zone == *zone)
    }

    /// One page, and the token for the next: the id after which it starts.
    fn describe(&self, parameters: &Parameters) -> Result<(Vec<Arc<Instance>>, Option<String>), Refusal> {
        let (ids, mut filters) = (parameters.list("InstanceId"), parameters.filters()?);
        let asked = parameters.one("MaxResults").map(|text| text.parse().ok().filter(|size| (5..=1000).contains(size)));
        let size = match asked {
            Some(_) if !ids.is_empty() => return Err(invalid("InvalidParameterCombination", "ids with maxResults")),
            Some(size) => size.ok_or_else(|| invalid("InvalidParameterValue", "maxResults"))?,
            None => usize::MAX,
        };
        let shows_managed = parameters.one("IncludeManagedResources") == Some("true");
        if shows_managed && self.lacks_managed_resources {
            return Err(invalid("UnknownParameter", "IncludeManagedResources"));
        }
        if self.meets_disruption(ids) {
            return Err(Refusal {
                status: 503,
                ..refusal("Unavailable", "The service is unavailable. Please try again shortly.")
            });
        }
        let shown = |id: &str| self.visible(id).filter(|instance| shows_managed || !instance.managed);
        if let Some(id) = ids.iter().find(|id| shown(id).is_none()) {
            return Err(refusal("InvalidInstanceID.NotFound", format!("The instance ID '{id}' does not exist")));
        }
        let after = parameters.one("NextToken");
        if after.is_some() && self.fail_later_pages {
            return Err(Refusal { status: 500, ..refusal("InternalError", "An internal error has occurred") });
        }
        let empty_pages_sent = after.map_or(Some(0), |token| token.strip_prefix("empty-")?.parse().ok());
        if let Some(sent) = empty_pages_sent.filter(|&sent| sent < self.empty_pages) {
            return Ok((Vec::new(), Some(format!("empty-{}", sent + 1))));
        }
        let after = after.filter(|_| empty_pages_sent.is_none());
        filters.extend((!ids.is_empty()).then_some(("instance-id", ids)));
        let candidates: BTreeSet<&String> = match filters.iter().position(|(name, _)| INDEXED.contains(name)) {
            Some(position) => {
                let (name, values) = filters.swap_remove(position);
                values.iter().filter_map(|value| self.index.get(&(name, value.clone()))).flatten().collect()
            }
            None => self.instances.keys().collect(),
        };
        let fits = |instance: &&Arc<Instance>| {
            filters.iter().all(|(name, values)| value_of(instance, name).is_some_and(|value| values.contains(&value)))
        };
        let later = candidates.into_iter().filter(|id| Some(id.as_str()) > after);
        let mut matching = later.filter_map(|id| shown(id)).filter(fits).cloned();
        let size = if self.fail_later_pages { 1 } else { self.page_size.unwrap_or(size).min(size) };
        let page: Vec<_> = matching.by_ref().take(size).collect();
        let next_token = matching.next().and(page.last()).map(|last| last.id.clone());
        Ok((page, next_token))
    }

    fn topology(&self, parameters: &Parameters) -> Result<String, Refusal> {
        let ids = parameters.list("InstanceId");
        if ids.len() > 100 || (!ids.is_empty() && parameters.one("MaxResults").is_some()) {
            return Err(invalid("InvalidParameterCombination", "over 100 ids, or ids with maxResults"));
        }
        let item = |instance: &Arc<Instance>| {
            let nodes: String = instance.network_nodes.iter().map(|node| format!("<item>{node}</item>")).collect();
            format!(
                "<item><instanceId>{}</instanceId><instanceType>{}</instanceType><networkNodeSet>{nodes}</networkNodeSet>\
                 <availabilityZone>{}</availabilityZone><zoneId>{}</zoneId></item>",
                instance.id,
                instance.instance_type,
                instance.zone,
                instance.zone_id()
            )
        };
        let known = ids.iter().filter_map(|id| self.visible(id));
        Ok(known.filter(|instance| !instance.network_nodes.is_empty()).map(item).collect())
    }
}

impl Parameters {
    fn of(request: &Request) -> Self {
        let mut lists: HashMap<String, Vec<String>> = HashMap::new();
        for (key, value) in request.form() {
            let stem = key.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('.');
            lists.entry(stem.to_owned()).or_default().push(value);
        }
        Self(lists)
    }

    fn list(&self, stem: &str) -> &[String] {
        self.0.get(stem).map_or(&[], Vec::as_slice)
    }

    fn one(&self, name: &str) -> Option<&str> {
        self.list(name).first().map(String::as_str)
    }

    fn filters(&self) -> Result<Vec<(&'static str, &[String])>, Refusal> {
        let mut filters = Vec::new();
        while let Some(name) = self.one(&format!("Filter.{}.Name", filters.len() + 1)) {
            let known = INDEXED.into_iter().chain(SCANNED).find(|&known| known == name);
            let name = known.ok_or_else(|| invalid("InvalidParameterValue", &format!("the filter '{name}'")))?;
            filters.push((name, self.list(&format!("Filter.{}.Value", filters.len() + 1))));
        }
        match filters.iter().map(|(_, values)| values.len()).sum() {
            0..=200 => Ok(filters),
            _ => Err(invalid("FilterLimitExceeded", "over 200 filter values")),
        }
    }
}

fn invalid(code: &'static str, what: &str) -> Refusal {
    refusal(code, format!("Not valid: {what}"))
}

fn value_of(instance: &Instance, filter: &str) -> Option<String> {
    match filter {
        "instance-id" => Some(instance.id.clone()),
        "instance-state-name" => Some(instance.state.to_owned()),
        "tag-key" => instance.cluster.as_ref().map(|cluster| format!("kubernetes.io/cluster/{cluster}")),
        _ if instance.state == "terminated" => None,
        "private-dns-name" => Some(instance.private_dns_name.clone()),
        "private-ip-address" => instance.private_ip().map(|ip| ip.to_string()),
        _ => instance.first_eni().map(|eni| eni.vpc.clone()),
    }
}
