//! The fake's load balancers and routes, with the subnets and security groups that they rest on.
//!
//! It follows the API reference where moto does not. Reads can lag behind writes, and what is in use cannot be deleted.

mod account;
mod classic;
mod network;
mod rights;
mod routing;
mod survey;
mod target_groups;
mod vpc;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::account::{Account, Classic, Network, SecurityGroup, SecurityRule, Subnet, TargetGroup};
pub use self::rights::Rights;
pub use self::routing::RouteTable;
use super::Instance;
use super::query::{Api, Call, Outcome, Refusal, Tags, refusal};

pub(super) type Instances = BTreeMap<String, Arc<Instance>>;

/// How the account behaves.
#[derive(Clone)]
pub struct Conduct {
    /// Reads show the account as it was this long ago, and a new security group is unknown to writes for as long.
    pub lag: Duration,
    /// How long a load balancer's ENIs keep a security group in use after it has let go of it.
    pub group_hold: Duration,
    pub rules_per_group: usize,
    pub routes_per_table: usize,
    pub classic_quota: usize,
    pub network_quota: usize,
    /// `None` allows every call.
    pub rights: Option<Rights>,
}

impl Default for Conduct {
    /// AWS's default quotas, and no delays.
    fn default() -> Self {
        Self {
            lag: Duration::ZERO,
            group_hold: Duration::ZERO,
            rules_per_group: 60,
            routes_per_table: 500,
            classic_quota: 20,
            network_quota: 50,
            rights: None,
        }
    }
}

#[derive(Default)]
pub(super) struct Elb {
    pub account: Account,
    pub conduct: Conduct,
    /// The account as it was until each recent write, oldest first.
    past: VecDeque<(Instant, Account)>,
}

/// What a call may look at besides the account.
struct Scene<'a> {
    call: &'a Call,
    conduct: &'a Conduct,
    instances: &'a Instances,
    paging: Paging,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Paging {
    pub size: Option<usize>,
    pub fails_later_pages: bool,
}

impl Elb {
    pub fn serve(&mut self, call: &Call, instances: &Instances, paging: Paging) -> Outcome {
        if let Some(rights) = &self.conduct.rights {
            rights.check(call, &self.account)?;
        }
        let lag = self.conduct.lag;
        self.past.retain(|(until, _)| until.elapsed() < lag);
        let scene = Scene { call, conduct: &self.conduct, instances, paging };
        if call.is_read() {
            let account = self.past.front().map_or(&self.account, |(_, account)| account);
            return match call.api {
                Api::Ec2 => vpc::read(account, &scene),
                Api::Classic => classic::read(account, &scene),
                Api::Network => network::read(account, &scene),
            };
        }
        if !lag.is_zero() {
            self.past.push_back((Instant::now(), self.account.clone()));
        }
        match call.api {
            Api::Ec2 => {
                routing::write(&mut self.account, &scene).unwrap_or_else(|| vpc::write(&mut self.account, &scene))
            }
            Api::Classic => classic::write(&mut self.account, &scene),
            Api::Network => network::write(&mut self.account, &scene),
        }
        .map(|result| if result.is_null() { json!({}) } else { result })
    }
}

fn tag_set(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

impl Scene<'_> {
    fn unknown_action(&self) -> Refusal {
        refusal("InvalidAction", format!("The action {} is not valid for this web service.", self.call.action))
    }

    /// A reply whose `list` is one page of `records`. Each has a key, by which they must be sorted.
    fn page<'a, T>(
        &self,
        list: &str,
        records: impl Iterator<Item = (&'a String, T)>,
        describe: impl Fn(&str, T) -> Value,
    ) -> Outcome {
        let (size_name, token_name, next_name, usual_size) = match self.call.api {
            Api::Ec2 => ("MaxResults", "NextToken", "nextToken", usize::MAX),
            _ => ("PageSize", "Marker", "NextMarker", 400),
        };
        let after = self.call.text(token_name);
        if self.paging.fails_later_pages && !after.is_empty() {
            return Err(Refusal { status: 500, ..refusal("InternalFailure", "An internal error has occurred") });
        }
        let limits =
            [self.call.text(size_name).parse().ok(), self.paging.size, self.paging.fails_later_pages.then_some(2)];
        let size = limits.into_iter().flatten().fold(usual_size, usize::min);
        let mut rest = records.filter(|(key, _)| key.as_str() > after);
        let page: Vec<_> = rest.by_ref().take(size).collect();
        let next = rest.next().and(page.last()).map(|(key, _)| *key);
        Ok(json!({next_name: next, list: page.into_iter().map(|(key, each)| describe(key, each)).collect::<Value>()}))
    }
}
