//! Finds the instances of one batch of Nodes, with at most one search each by id, address and name.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use mooring_cloud::{Answer, Need, NodeQuery, Trouble, TroubleKind};

use crate::ec2::{Ec2, Priority, Selection};
use crate::identity::{Identity, is_instance_id, unreadable_provider_id};
use crate::imds::Imds;
use crate::instance::Instance;
use crate::lazy::Lazy;
use crate::listing::{ID_FILTER, Lister, Wanted};
use crate::scope::Scope;
use crate::translate::{Translator, Unreadable};

const LONGEST_FILTER_VALUE: usize = 255;

/// The filters, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Id,
    /// Comes before the name: it finds an `ip-a-b-c-d` Node under any domain in one call.
    Address,
    DnsName,
}

pub(crate) struct Searcher {
    pub region: String,
    pub ec2: Ec2,
    pub lister: Lister,
    imds: Option<Arc<Imds>>,
    configured: Scope,
    completed: Lazy<Scope>,
    own: Lazy<Instance>,
}

/// What one search brought.
struct Results {
    /// Without their ENIs, which can be a hundred times the rest.
    instances: Vec<Instance>,
    /// By instance id. Several Nodes may name one instance.
    answers: HashMap<String, Arc<Answer>>,
    /// The values that EC2 gave no answer for.
    unanswered: HashMap<String, Trouble>,
}

impl Key {
    const ALL: [Self; 3] = [Self::Id, Self::Address, Self::DnsName];

    /// The first search that this Node takes part in.
    pub(crate) fn first_for(node: &NodeQuery) -> Option<Self> {
        let identity = Identity::of(node);
        Self::ALL.into_iter().find(|key| key.wanted_by(&identity).is_some())
    }

    fn filter(self) -> &'static str {
        match self {
            Self::Id => ID_FILTER,
            Self::Address => "private-ip-address",
            Self::DnsName => "private-dns-name",
        }
    }

    fn wanted_by(self, identity: &Identity) -> Option<Wanted> {
        let value = match (self, identity) {
            (Self::Id, Identity::ProviderId { id, .. } | Identity::Name { id: Some(id), .. }) => {
                id.to_ascii_lowercase()
            }
            (Self::Address, Identity::Name { ip: Some(ip), .. }) => ip.to_string(),
            (Self::DnsName, Identity::Name { name, id: None, .. }) => (*name).to_owned(),
            _ => return None,
        };
        let zone = match identity {
            Identity::ProviderId { zone, .. } => zone.map(str::to_owned),
            _ => None,
        };
        (1..=LONGEST_FILTER_VALUE).contains(&value.len()).then_some(Wanted { zone, value })
    }

    fn value_of(self, instance: &Instance) -> &str {
        match self {
            Self::Id => &instance.instance_id,
            Self::Address => &instance.private_ip_address,
            Self::DnsName => &instance.private_dns_name,
        }
    }
}

impl Searcher {
    pub(crate) fn new(region: String, ec2: Ec2, imds: Option<Arc<Imds>>, configured: Scope) -> Self {
        Self { region, ec2, lister: Lister::new(), imds, configured, completed: Lazy::new(), own: Lazy::new() }
    }

    /// One answer for each Node, of which there may be as many as one filter takes values.
    pub(crate) async fn find(
        &self,
        nodes: &[&NodeQuery],
        need: Need,
        priority: Priority,
        translator: &mut Translator<'_>,
    ) -> Vec<Answer> {
        let identities: Vec<_> = nodes.iter().map(|node| Identity::of(node)).collect();
        let mut answers: Vec<_> = nodes.iter().zip(&identities).map(|(node, id)| self.refusal(node, id)).collect();
        let mut doubts = vec![None; nodes.len()];
        for key in Key::ALL {
            let open = identities.iter().enumerate().filter(|&(index, _)| answers[index].is_none());
            let asking: Vec<_> = open.filter_map(|(index, identity)| Some((index, key.wanted_by(identity)?))).collect();
            let wanted = Vec::from_iter(asking.iter().map(|(_, wanted)| wanted.clone()).collect::<BTreeSet<_>>());
            let results = self.search(key, &wanted, need, priority, translator).await;
            let by_value = group(key, &results.instances);
            let doubt = unplaced_record(key, &wanted, &results.instances);
            for (index, Wanted { value, .. }) in asking {
                let candidates = by_value.get(&*value).map_or(&[][..], Vec::as_slice);
                let chosen = match results.unanswered.get(&value) {
                    Some(trouble) => Err(trouble.clone()),
                    None if key == Key::Id || candidates.is_empty() => Ok(candidates.first().copied()),
                    None => self.choose(&nodes[index].name, candidates).await,
                };
                match chosen {
                    Ok(Some(instance)) => answers[index] = results.answers.get(&instance.instance_id).cloned(),
                    Ok(None) if doubt.is_some() => doubts[index].clone_from(&doubt),
                    Ok(None) => {}
                    Err(trouble) => answers[index] = Some(Arc::new(Answer::Unknown(trouble))),
                }
            }
        }
        let settle = |(answer, doubt): (Option<Arc<Answer>>, Option<Trouble>)| match answer {
            Some(answer) => Arc::unwrap_or_clone(answer),
            None => doubt.map_or(Answer::NotFound, Answer::Unknown),
        };
        answers.into_iter().zip(doubts).map(settle).collect()
    }

    async fn search(
        &self,
        key: Key,
        wanted: &[Wanted],
        need: Need,
        priority: Priority,
        translator: &mut Translator<'_>,
    ) -> Results {
        let (mut instances, mut answers) = (Vec::new(), HashMap::new());
        let mut keep = |listed: Vec<Instance>| {
            for instance in listed {
                answers.insert(instance.instance_id.clone(), Arc::new(answer(&instance, need, translator)));
                instances.push(Instance { network_interfaces: Vec::new(), ..instance });
            }
        };
        let unanswered = self.lister.list(&self.ec2, key.filter(), wanted, priority, &mut keep).await;
        Results { instances, answers, unanswered }
    }

    /// The answer for a Node that EC2 must not be asked about, since its "not found" would mean nothing.
    fn refusal(&self, node: &NodeQuery, identity: &Identity) -> Option<Arc<Answer>> {
        let message = match identity {
            Identity::Unreadable => return Some(Arc::new(Answer::Unknown(unreadable_provider_id(node)))),
            Identity::Foreign => "this Node is not an EC2 instance".to_owned(),
            _ => {
                let theirs = identity.other_region(&self.region)?;
                format!("this Node's providerID or name puts it in {theirs:.63}, outside {}", self.region)
            }
        };
        Some(Arc::new(Answer::Unknown(Trouble::new(TroubleKind::BadProviderId, message))))
    }

    async fn choose<'a>(&self, name: &str, candidates: &[&'a Instance]) -> Result<Option<&'a Instance>, Trouble> {
        let is_settled = candidates.iter().filter(|instance| self.configured.has_tag_on(instance)).count() == 1;
        let completed = if is_settled { Ok(&self.configured) } else { self.completed_scope().await };
        let scope = completed.as_ref().map_or(&self.configured, |scope| scope);
        let unclear = |problem: &str, instances: &[&Instance], fix: &str| {
            let listed: BTreeSet<_> =
                instances.iter().map(|one| format!("{} in {}", one.instance_id, one.vpc_id)).collect();
            let listed = Vec::from_iter(listed.into_iter().take(10)).join(", ");
            Trouble::new(TroubleKind::Ambiguous, format!("this Node's name fits {listed}, {problem}: {fix}"))
        };
        let set_scope = "set KubernetesClusterID or VPC in the cloud config, or give kubelet --provider-id";
        match (&scope.best(name, candidates)[..], completed) {
            ([only], _) => Ok(Some(only)),
            ([], Err(trouble)) => Err(unclear(
                &format!("but Mooring's own cluster and VPC are unknown ({trouble})"),
                candidates,
                set_scope,
            )),
            ([], Ok(_)) if *scope == Scope::default() => {
                Err(unclear("but nothing says which cluster or VPC is ours", candidates, set_scope))
            }
            // What cannot be read may be just what would have made it fit.
            ([], Ok(_)) => Ok(candidates.iter().copied().find(|instance| instance.unreadable_field().is_some())),
            (several, _) => Err(unclear("all in this cluster", several, "give kubelet --provider-id")),
        }
    }

    async fn completed_scope(&self) -> Result<&Scope, Trouble> {
        let is_complete = self.configured.cluster.is_some() && self.configured.vpc.is_some();
        if is_complete {
            return Ok(&self.configured);
        }
        let Some(own) = self.own_instance().await? else { return Ok(&self.configured) };
        self.completed.get_or(async { Ok(self.configured.completed_by(own)) }).await
    }

    /// The instance that this process runs on. `None` if the metadata service is switched off.
    pub(crate) async fn own_instance(&self) -> Result<Option<&Instance>, Trouble> {
        let Some(imds) = &self.imds else { return Ok(None) };
        let fetch = async {
            let id = &imds.identity().await?.instance_id;
            let selection = Selection::Filter { name: ID_FILTER, values: vec![id.as_str()] };
            let listed = match is_instance_id(id) {
                true => {
                    self.ec2.instances(&selection, Priority::Urgent).await.map_err(|failure| failure.trouble)?.items
                }
                false => Vec::new(),
            };
            let own = listed
                .into_iter()
                .find(|instance| instance.instance_id == *id)
                .ok_or_else(|| unreadable(format!("EC2 does not show {id:.40}, on which it runs")))?;
            match own.unreadable_field() {
                Some(field) => Err(unreadable(Unreadable::field(&own, field).to_string())),
                None => Ok(own),
            }
        };
        self.own.get_or(fetch).await.map(Some)
    }
}

/// A terminated instance has given up its address and name, so it is found by id alone.
fn group(key: Key, instances: &[Instance]) -> HashMap<&str, Vec<&Instance>> {
    let mut groups: HashMap<&str, Vec<&Instance>> = HashMap::with_capacity(instances.len());
    for instance in instances.iter().filter(|instance| key == Key::Id || !instance.is_terminated()) {
        let group = groups.entry(key.value_of(instance)).or_default();
        // An instance can turn up on two pages. The later sight is the fresher.
        group.retain(|earlier| earlier.instance_id != instance.instance_id);
        group.push(instance);
    }
    groups
}

/// A listed instance that cannot be matched with any Node may be that of each Node which was not found.
fn unplaced_record(key: Key, wanted: &[Wanted], instances: &[Instance]) -> Option<Trouble> {
    instances.iter().find_map(|instance| {
        let fault = Unreadable::field(instance, instance.unreadable_field()?);
        let is_placed = wanted.iter().any(|each| each.value == key.value_of(instance));
        (!is_placed).then(|| unreadable(format!("{fault}, and it may be this Node's")))
    })
}

fn answer(instance: &Instance, need: Need, translator: &mut Translator) -> Answer {
    let unknown = |message| Answer::Unknown(unreadable(message));
    if instance.is_terminated() {
        return Answer::Gone;
    }
    if let Some(field) = instance.unreadable_field() {
        return unknown(Unreadable::field(instance, field).to_string());
    }
    if need == Need::Existence && !instance.state.name.is_empty() {
        return translator.outline(instance).into();
    }
    match instance.incompleteness() {
        Some(problem) => unknown(problem),
        None => translator.machine(instance).map_or_else(|error| unknown(error.to_string()), Answer::from),
    }
}

fn unreadable(message: String) -> Trouble {
    Trouble::new(TroubleKind::MachineUnreadable, message)
}
