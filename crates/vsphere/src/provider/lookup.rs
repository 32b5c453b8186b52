//! One lookup: read the VMs that are known, search for the rest, and label what was found.

use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use mooring_cloud::{Answer, Need, NodeQuery, Provider, TakeAnswer, Trouble, TroubleKind, lock};

use super::identity::{By, Identity};
use super::state::{Binding, VSphere};
use crate::reading::Reading;
use crate::vcenter::Key;
use crate::vcenter::search::{Effort, Findings};

/// Taints and deletions rest on these answers, so they do not rely on the watch alone for long.
const EXISTENCE_MAX_AGE: Duration = Duration::from_secs(15);
/// How often to look whether a VM that cannot be read has been registered again elsewhere.
const REPLACEMENT_INTERVAL: Duration = Duration::from_secs(30);
/// Once every key has a match, how long to wait for other vCenters to report a duplicate.
const DUPLICATE_GRACE: Duration = Duration::from_secs(3);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(300);

/// A vCenter's position and a VM in it.
type Hit = (usize, Reading);

/// One Node's way through a lookup.
struct Case<'a> {
    /// Its place among the answers.
    position: usize,
    node: &'a NodeQuery,
    identity: Identity,
    binding: Option<Binding>,
    /// Its known VM no longer exists. It is gone, unless it was registered anew or moved to another vCenter.
    removed: bool,
    /// Its known VM, which cannot be read.
    unreadable: Option<Box<Hit>>,
    /// Why finding nothing would not prove anything.
    doubt: Option<Trouble>,
    verdict: Option<Result<Hit, Trouble>>,
}

impl VSphere {
    pub(super) async fn answer(&self, nodes: &[NodeQuery], need: Need, take: &TakeAnswer<'_>) {
        let late = Trouble::new(TroubleKind::Unreachable, "vCenter did not answer in time");
        (0..nodes.len()).for_each(|position| take(position, Answer::Unknown(late.clone())));
        // Known VMs need no search, and those that need no labels may need no call. Neither waits for the others.
        let mut groups: [Vec<Case<'_>>; 4] = Default::default();
        for (position, node) in nodes.iter().enumerate() {
            match Identity::of(node) {
                Ok(identity) => {
                    let case = self.case(position, node, identity);
                    groups[2 * usize::from(case.binding.is_some()) + usize::from(node.wants_labels)].push(case);
                }
                Err(trouble) => take(position, Answer::Unknown(trouble)),
            }
        }
        let groups = groups.into_iter().filter(|cases| !cases.is_empty());
        let groups: Vec<_> =
            groups.map(|cases| tokio::time::timeout(LOOKUP_TIMEOUT, self.settle(cases, need, take))).collect();
        join_all(groups).await;
    }

    fn case<'a>(&self, position: usize, node: &'a NodeQuery, identity: Identity) -> Case<'a> {
        // A Node that was made anew under the same name has another UUID.
        let same_vm = |binding: &&Binding| identity.uuid().map(Key::uuid) == Some(Key::uuid(binding.uuid));
        let binding = lock(&self.bindings).get(node.name.as_str()).filter(same_vm).cloned();
        Case { position, node, identity, binding, removed: false, unreadable: None, doubt: None, verdict: None }
    }

    async fn settle(&self, mut cases: Vec<Case<'_>>, need: Need, take: &TakeAnswer<'_>) {
        cases.shrink_to_fit();
        let labels = need == Need::Addresses && cases[0].node.wants_labels;
        self.read_known(&mut cases, need, labels).await;
        for (by, effort) in [
            (By::Uuid, Effort::Quick),
            (By::Uuid, Effort::Thorough),
            (By::Name, Effort::Quick),
            (By::Name, Effort::Thorough),
            (By::Ip, Effort::Quick),
        ] {
            self.search(&mut cases, by, effort, labels).await;
        }
        for case in cases.iter_mut().filter(|case| case.verdict.is_none() && case.binding.is_none()) {
            case.verdict = self.stopped_since_found_by_name(case, labels).await.transpose();
        }
        if labels && self.vcenters.iter().any(|vcenter| vcenter.tags.is_some()) {
            let mut answers: Vec<_> = cases.iter().map(|case| (case.position, self.conclude(case))).collect();
            self.label(&cases, &mut answers).await;
            return answers.into_iter().for_each(|(position, answer)| take(position, answer));
        }
        for case in cases {
            take(case.position, self.conclude(&case));
            // A refresh makes no call, so nothing else would let a new Node's lookup run meanwhile.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn read_known(&self, cases: &mut [Case<'_>], need: Need, labels: bool) {
        let max_age = if need == Need::Existence { EXISTENCE_MAX_AGE } else { Duration::MAX };
        let bindings = || cases.iter().filter_map(|case| case.binding.as_ref());
        let ids: Vec<Vec<_>> = (0..self.vcenters.len())
            .map(|at| bindings().filter(|binding| binding.vcenter == at).map(|binding| binding.id.clone()).collect())
            .collect();
        let reads: Vec<_> = self.vcenters.iter().zip(&ids).map(|(it, ids)| it.current(ids, max_age, labels)).collect();
        let readings = join_all(reads).await;
        for case in cases {
            let Some(binding) = &case.binding else { continue };
            let hit = |reading: &Reading| (binding.vcenter, reading.clone());
            match readings[binding.vcenter].as_ref().map(|readings| readings.get(&binding.id)) {
                Err(trouble) => case.verdict = Some(Err(trouble.clone())),
                Ok(None) if !self.vcenters[binding.vcenter].was_replaced() => case.removed = true,
                Ok(Some(reading)) if reading.vm.template => self.forget(&case.node.name),
                Ok(Some(reading)) if reading.vm.unreadable.is_some() || reading.vm.uuid.is_none() => {
                    case.unreadable = Some(hit(reading).into());
                    if binding.searched_at.elapsed() < REPLACEMENT_INTERVAL {
                        case.verdict = Some(Ok(hit(reading)));
                    } else {
                        self.bind(&case.node.name, case.identity, binding.vcenter, reading, binding.uuid);
                    }
                }
                Ok(Some(reading)) if reading.vm.uuid.map(Key::uuid) == Some(Key::uuid(binding.uuid)) => {
                    case.verdict = Some(Ok(hit(reading)));
                }
                // The reference now stands for another machine, or is another vCenter's. Neither proves anything.
                Ok(_) => self.forget(&case.node.name),
            }
        }
    }

    async fn search(&self, cases: &mut [Case<'_>], by: By, effort: Effort, labels: bool) {
        let is_open = |case: &&mut Case<'_>| {
            let has_known_fate = case.removed || case.unreadable.is_some();
            case.verdict.is_none() && (!has_known_fate || (by, effort) == (By::Uuid, Effort::Quick))
        };
        let (keys, cases): (Vec<Key>, Vec<&mut Case<'_>>) =
            cases.iter_mut().filter(is_open).filter_map(|case| Some((case.identity.key(by, case.node)?, case))).unzip();
        if keys.is_empty() {
            return;
        }
        let mut results = self.find_everywhere(&keys, effort, labels).await;
        for (at, case) in cases.into_iter().enumerate() {
            let mut hits: Vec<Hit> = Vec::new();
            let mut failure = None;
            for (vcenter, result) in &mut results {
                match result {
                    Ok(findings) => {
                        hits.extend(std::mem::take(&mut findings.matches[at]).into_iter().map(|it| (*vcenter, it)));
                        case.doubt = case.doubt.take().or_else(|| findings.doubt.clone());
                    }
                    Err(trouble) => failure = Some(trouble.clone()),
                }
            }
            if let Some(known) = case.unreadable.take() {
                hits.retain(|(_, other)| is_live(other));
                case.verdict = Some(self.choose(hits, case).and_then(Result::ok).map_or(Ok(*known), Ok));
            } else {
                case.verdict = match (self.choose(hits, case), failure) {
                    // While a vCenter that may hold the VM is silent, a weaker key must not get its turn, and a stopped
                    // VM may be a mere replica.
                    (None, Some(failure)) => Some(Err(failure)),
                    (Some(Ok((_, reading))), Some(failure)) if is_stopped(&reading) => Some(Err(failure)),
                    (choice, _) => choice,
                };
            }
            if let Some(Ok((vcenter, reading))) = &case.verdict
                && let Some(uuid) = reading.vm.uuid.or(case.identity.uuid().filter(|_| by == By::Uuid))
            {
                self.bind(&case.node.name, case.identity, *vcenter, reading, uuid);
            }
        }
    }

    /// A guest's name and addresses go when it is powered off, so no search finds it by those. That the VM once had the
    /// name is enough to call the Node shut down, but not to call it gone.
    async fn stopped_since_found_by_name(&self, case: &Case<'_>, labels: bool) -> Result<Option<Hit>, Trouble> {
        let binding = lock(&self.bindings).get(case.node.name.as_str()).cloned();
        let Some(binding) = binding.filter(|binding| binding.identity == case.identity) else { return Ok(None) };
        let ids = [binding.id.clone()];
        let mut readings = self.vcenters[binding.vcenter].current(&ids, EXISTENCE_MAX_AGE, labels).await?;
        let is_same_vm = |reading: &Reading| reading.vm.uuid == Some(binding.uuid) && !reading.vm.template;
        let reading = readings.remove(&binding.id).filter(|reading| is_same_vm(reading) && is_stopped(reading));
        Ok(reading.map(|reading| (binding.vcenter, reading)))
    }

    async fn find_everywhere(
        &self,
        keys: &[Key],
        effort: Effort,
        labels: bool,
    ) -> Vec<(usize, Result<Findings, Trouble>)> {
        let mut searches = FuturesUnordered::new();
        for (at, vcenter) in self.vcenters.iter().enumerate() {
            searches.push(async move { (at, vcenter.find(keys, effort, labels).await) });
        }
        let mut results: Vec<(usize, Result<Findings, Trouble>)> = Vec::new();
        let mut deadline = Instant::now() + LOOKUP_TIMEOUT;
        while let Ok(Some(result)) = tokio::time::timeout_at(deadline.into(), searches.next()).await {
            results.push(result);
            let matched = |at: usize| results.iter().flat_map(|(_, it)| it).any(|it| !it.matches[at].is_empty());
            if (0..keys.len()).all(matched) {
                deadline = deadline.min(Instant::now() + DUPLICATE_GRACE);
            }
        }
        if !searches.is_empty() {
            results.push((usize::MAX, Err(Trouble::new(TroubleKind::Unreachable, "a vCenter did not answer in time"))));
        }
        results.sort_by_key(|&(at, _)| at);
        results
    }

    fn choose(&self, mut hits: Vec<Hit>, case: &Case<'_>) -> Option<Result<Hit, Trouble>> {
        // Two sections of the config may cover one vCenter.
        let place = |(vcenter, reading): &Hit| (self.vcenters[*vcenter].authority.clone(), reading.id.clone());
        hits.sort_by_key(place);
        hits.dedup_by_key(|hit| place(hit));
        let mut prefer = |is_better: &dyn Fn(&Reading) -> bool| {
            if hits.iter().any(|(_, reading)| is_better(reading)) {
                hits.retain(|(_, reading)| is_better(reading));
            }
        };
        if let Identity::ProviderId(uuid) = case.identity {
            prefer(&|reading| reading.vm.uuid == Some(uuid));
        }
        // A replica has its VM's UUID, and so has the orphan that recovering a VM can leave behind.
        prefer(&is_live);
        if hits.len() < 2 {
            return hits.pop().map(Ok);
        }
        let names: Vec<String> = hits.iter().take(5).map(|hit| self.describe(hit)).collect();
        let message = format!(
            "{} VMs fit this Node: {}. Give each its own BIOS UUID and guest host name, or narrow the datacenters",
            hits.len(),
            names.join(", ")
        );
        Some(Err(Trouble::new(TroubleKind::Ambiguous, message)))
    }

    fn describe(&self, (vcenter, reading): &Hit) -> String {
        format!("{:?} ({} in {})", reading.vm.name, reading.id, self.vcenters[*vcenter].authority)
    }

    fn conclude(&self, case: &Case<'_>) -> Answer {
        match (&case.verdict, &case.doubt) {
            (Some(Ok(hit @ (vcenter, Reading { vm, .. }))), _) => {
                match vm.unreadable.as_deref().or(vm.uuid.is_none().then_some("without a UUID")) {
                    None => vm.machine(self.vcenters[*vcenter].rules.clone()).into(),
                    Some(state) => {
                        let message = format!("the VM {} is {state}", self.describe(hit));
                        Answer::Unknown(Trouble::new(TroubleKind::MachineUnreadable, message))
                    }
                }
            }
            (Some(Err(trouble)), _) => Answer::Unknown(trouble.clone()),
            (None, _) if case.removed => Answer::Gone,
            (None, Some(doubt)) => Answer::Unknown(doubt.clone()),
            (None, None) => Answer::NotFound,
        }
    }

    async fn label(&self, cases: &[Case<'_>], answers: &mut [(usize, Answer)]) {
        let mut batches: Vec<Vec<_>> = self.vcenters.iter().map(|_| Vec::new()).collect();
        for (case, (_, answer)) in cases.iter().zip(answers) {
            if let (Some(Ok((vcenter, reading))), Answer::Found(machine)) = (&case.verdict, answer) {
                batches[*vcenter].push((reading, &mut **machine));
            }
        }
        let mut work = Vec::new();
        for (vcenter, batch) in self.vcenters.iter().zip(batches) {
            work.extend(vcenter.tags.as_ref().filter(|_| !batch.is_empty()).map(|tags| tags.label(batch)));
        }
        join_all(work).await;
    }
}

fn is_live(reading: &Reading) -> bool {
    !reading.vm.stopped && reading.vm.unreadable.is_none()
}

fn is_stopped(reading: &Reading) -> bool {
    reading.vm.stopped && reading.vm.unreadable.is_none()
}
