//! What the account holds. Settings that no call looks into stay as JSON, under the API's own names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ipnet::IpNet;
use serde_json::Value;
use tokio::time::Instant;

use super::{Conduct, RouteTable};
use crate::aws::query::{Outcome, Tags, refusal, require, text};
use crate::aws::{CLUSTER, NODE_GROUP, REGION};

#[derive(Clone, Default)]
pub struct Account {
    /// By id.
    pub subnets: BTreeMap<String, Subnet>,
    /// By id.
    pub groups: BTreeMap<String, SecurityGroup>,
    /// By name.
    pub classic: BTreeMap<String, Classic>,
    /// By ARN.
    pub network: BTreeMap<String, Network>,
    /// By ARN.
    pub target_groups: BTreeMap<String, TargetGroup>,
    /// By id. The VPC has two more, which have no tags and take no routes.
    pub route_tables: BTreeMap<String, RouteTable>,
    /// The ids of those whose source/destination check is off.
    pub unchecked_enis: BTreeSet<String>,
    /// Those that calls have added, by instance id.
    pub instance_tags: BTreeMap<String, Tags>,
    serial: u64,
}

#[derive(Clone, Debug)]
pub struct Subnet {
    pub zone: String,
    pub range: IpNet,
    /// Its route table leads to an internet gateway.
    pub is_public: bool,
    pub free_addresses: u32,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default)]
pub struct SecurityGroup {
    pub name: String,
    pub description: String,
    pub tags: Tags,
    /// Each with its description.
    pub rules: BTreeMap<SecurityRule, String>,
    /// `None` if no call made it.
    pub(super) made: Option<Instant>,
    /// Until then, the ENIs of a load balancer that had it keep it in use.
    pub held_until: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecurityRule {
    pub protocol: String,
    /// `None` for all protocols. For ICMP, the type and the code.
    pub ports: Option<(i32, i32)>,
    /// A range, or a group's id.
    pub source: String,
}

#[derive(Clone, Debug, Default)]
pub struct Classic {
    pub dns_name: String,
    pub scheme: String,
    pub subnets: BTreeSet<String>,
    pub groups: Vec<String>,
    pub listeners: BTreeMap<u16, Value>,
    pub policies: BTreeMap<String, Value>,
    pub listener_policies: BTreeMap<u16, Vec<String>>,
    pub backend_policies: BTreeMap<u16, Vec<String>>,
    pub check: Value,
    pub attributes: Value,
    pub instances: BTreeSet<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub name: String,
    pub dns_name: String,
    pub scheme: String,
    pub subnet_mappings: Vec<Value>,
    pub groups: Vec<String>,
    pub listeners: BTreeMap<u16, Value>,
    pub attributes: Tags,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default)]
pub struct TargetGroup {
    pub settings: Value,
    /// Each id and port, with when it was registered.
    pub targets: BTreeMap<(String, u16), Instant>,
    /// Likewise, with when it was deregistered.
    pub(super) draining: BTreeMap<(String, u16), Instant>,
    pub attributes: Tags,
    pub tags: Tags,
}

impl Account {
    /// A VPC with the Nodes' security group, and public and private subnets in two zones.
    ///
    /// | Subnet | Range |
    /// |---|---|
    /// | `subnet-private-a`, `-b` | 10.10.0.0/16, 10.11.0.0/16 |
    /// | `subnet-storage-a` | 10.20.0.0/16 |
    /// | `subnet-public-a`, `-b` | 10.0.0.0/24, 10.0.1.0/24 |
    pub fn usual() -> Self {
        let mut account = Self::default();
        account.add_subnet("private-a", "10.10.0.0/16");
        account.add_subnet("private-b", "10.11.0.0/16");
        account.add_subnet("storage-a", "10.20.0.0/16");
        account.add_subnet("public-a", "10.0.0.0/24");
        account.add_subnet("public-b", "10.0.1.0/24");
        account.add_group(NODE_GROUP).tag_for_cluster().allow(&format!("all from {NODE_GROUP}"), "");
        account
    }

    /// Its id is `subnet-NAME`. The name's last letter is its zone, and it is public if the name begins with `public`.
    pub fn add_subnet(&mut self, name: &str, range: &str) -> &mut Subnet {
        let subnet = Subnet {
            zone: format!("{REGION}{}", &name[name.len() - 1..]),
            range: range.parse().expect("a range"),
            is_public: name.starts_with("public"),
            free_addresses: 200,
            tags: Tags::from([("Name".to_owned(), name.to_owned())]),
        };
        self.subnets.entry(format!("subnet-{name}")).insert_entry(subnet).into_mut()
    }

    pub fn add_group(&mut self, id: &str) -> &mut SecurityGroup {
        let group = SecurityGroup { name: id.replace("sg-", "group-"), ..SecurityGroup::default() };
        self.groups.entry(id.to_owned()).insert_entry(group).into_mut()
    }

    /// Twelve hexadecimal digits that nothing else has.
    pub(super) fn new_id(&mut self) -> String {
        self.serial += 1;
        format!("{:012x}", self.serial)
    }

    /// `None` if there is no such group, or it is too new for writes to know it.
    pub(super) fn known_group(&self, id: &str, conduct: &Conduct) -> Option<&SecurityGroup> {
        self.groups.get(id).filter(|group| group.made.is_none_or(|time| time.elapsed() >= conduct.lag))
    }

    pub(super) fn check_groups(&self, ids: &[String], conduct: &Conduct) -> Outcome<()> {
        let are_known = ids.iter().all(|id| self.known_group(id, conduct).is_some());
        require(are_known, "InvalidSecurityGroup", "One or more security groups are invalid")?;
        require(ids.len() <= 5, "SecurityGroupsPerInterfaceLimitExceeded", "At most 5 security groups are allowed")
    }

    pub(super) fn let_go_of(&mut self, groups: &[String], conduct: &Conduct) {
        for (_, group) in self.groups.iter_mut().filter(|(id, _)| groups.contains(id)) {
            group.held_until = Some(Instant::now() + conduct.group_hold);
        }
    }

    /// `ids` are all that a load balancer would have.
    pub(super) fn check_subnets<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Outcome<()> {
        let mut zones = BTreeSet::new();
        for id in ids {
            let subnet = self.subnets.get(id).ok_or_else(|| refusal("SubnetNotFound", format!("No subnet is {id}")))?;
            require(zones.insert(&subnet.zone), "InvalidConfigurationRequest", "Two subnets are in one zone")?;
            require(subnet.free_addresses >= 8, "InvalidSubnet", "Not enough IP space is available in the subnet")?;
        }
        require(!zones.is_empty(), "InvalidConfigurationRequest", "At least one subnet is needed")
    }

    /// The ARNs of the load balancers whose listeners send to the target group.
    pub fn balancers_of(&self, target_group: &str) -> Vec<&str> {
        let sends = |network: &Network| network.listeners.values().any(|each| target_group_of(each) == target_group);
        self.network.iter().filter(|(_, network)| sends(network)).map(|(arn, _)| arn.as_str()).collect()
    }
}

pub(super) fn target_group_of(listener: &Value) -> &str {
    text(&listener["DefaultActions"][0]["TargetGroupArn"])
}

/// Every certificate exists, but those whose ARN ends in `missing`.
pub(super) fn check_certificate(arn: &str) -> Outcome<()> {
    require(!arn.ends_with("missing"), "CertificateNotFound", "The certificate was not found")
}

impl SecurityGroup {
    pub fn tag_for_cluster(&mut self) -> &mut Self {
        self.tags.insert(format!("kubernetes.io/cluster/{CLUSTER}"), "owned".to_owned());
        self
    }

    /// `rule` is as in `tcp 22 from 10.0.0.0/8` or `all from sg-1`.
    pub fn allow(&mut self, rule: &str, description: &str) -> &mut Self {
        let (protocol, port, source) = match rule.split(' ').collect::<Vec<_>>()[..] {
            ["all", "from", source] => ("-1", None, source),
            [protocol, port, "from", source] => (protocol, port.parse().ok(), source),
            _ => panic!("{rule:?} is no rule"),
        };
        let (protocol, source) = (protocol.to_owned(), source.to_owned());
        self.rules.insert(SecurityRule { protocol, ports: port.zip(port), source }, description.to_owned());
        self
    }

    /// Its rules in words, each with its description if it has one.
    pub fn rule_list(&self) -> Vec<String> {
        self.rules.iter().map(|(rule, description)| format!("{rule} {description}").trim_end().to_owned()).collect()
    }
}

impl fmt::Display for SecurityRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { protocol, ports, source } = self;
        match ports {
            None => write!(f, "all from {source}"),
            Some((from, to)) if from == to => write!(f, "{protocol} {from} from {source}"),
            Some((from, to)) => write!(f, "{protocol} {from}-{to} from {source}"),
        }
    }
}

impl Network {
    pub fn subnets(&self) -> Vec<&str> {
        self.subnet_mappings.iter().map(|mapping| text(&mapping["SubnetId"])).collect()
    }
}
