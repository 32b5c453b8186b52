//! Reads the cloud into the picture.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use mooring_aws::api::{Cluster, Failure, Session};
use mooring_cloud::load_balancer::Backend;
use mooring_cloud::{Backoff, OptionalCall, SingleFlight, Trouble, lock};
use tokio::time::Instant;

use super::instances::{self, SOON};
use super::state::State;
use crate::config::Config;
use crate::model::Tags;
use crate::read::{self, Part, Reading};

/// What takes a call for each item is read once in this many resync periods.
const PERIODS_FOR_PARTS: u32 = 10;
const AFTER_FAILURE: Backoff = Backoff::constant(Duration::from_secs(2));

pub(crate) struct Observer {
    pub session: Session,
    pub config: Config,
    pub resync: Duration,
    /// The stock controller's IAM policy allows none of these three, and kOps's need not.
    pub describe_tags: OptionalCall,
    pub group_attributes: OptionalCall,
    pub set_subnets: OptionalCall,
    cluster: OnceLock<Cluster>,
    state: Mutex<State>,
    reading_inventory: SingleFlight,
    reading_instances: SingleFlight,
}

/// Keeps the journal long enough for one read, even if that is dropped halfway.
struct ReadUnderWay<'a> {
    observer: &'a Observer,
    began: Instant,
}

impl Observer {
    pub fn new(session: Session, config: Config, resync: Duration) -> Self {
        Self {
            session,
            config,
            resync,
            describe_tags: OptionalCall::default(),
            group_attributes: OptionalCall::default(),
            set_subnets: OptionalCall::default(),
            cluster: OnceLock::new(),
            state: Mutex::default(),
            reading_inventory: SingleFlight::new(AFTER_FAILURE),
            reading_instances: SingleFlight::new(AFTER_FAILURE),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn long_age(&self) -> Duration {
        self.resync.saturating_mul(PERIODS_FOR_PARTS)
    }

    /// See [`Cluster::find`].
    pub async fn cluster(&self, prefers_nodes: bool) -> Result<&Cluster, Trouble> {
        if let Some(cluster) = self.cluster.get() {
            return Ok(cluster);
        }
        let configured = &self.config.cluster;
        let of_nodes = Cluster::of(configured, &self.state().cloud.instances.values().collect::<Vec<_>>());
        let found = Cluster::find(&self.session, configured, of_nodes, prefers_nodes).await?;
        Ok(self.cluster.get_or_init(|| found))
    }

    /// An instance that cannot be read keeps what is known of it.
    pub async fn read_instances(&self, nodes: &[Backend]) -> Result<(), Trouble> {
        let due = || instances::due(&self.state(), nodes, self.resync / 2, self.long_age());
        if due().is_empty() {
            return Ok(());
        }
        instances::forget_departed(&mut self.state(), nodes, self.resync);
        self.reading_instances.run(async { self.store_instances(&due()).await }).await
    }

    /// For instances that a write has shown not to be as they were read.
    pub async fn read_instances_again(&self, ids: &[&str]) -> Result<(), Trouble> {
        let read = async {
            let is_old = |id: &&str| self.state().instance_times.get(*id).is_some_and(|time| time.elapsed() >= SOON);
            let old: Vec<&str> = ids.iter().copied().filter(is_old).collect();
            self.store_instances(&old).await
        };
        self.reading_instances.run(read).await
    }

    async fn store_instances(&self, ids: &[&str]) -> Result<(), Trouble> {
        let found = self.session.instances(ids).await?;
        let mut state = self.state();
        state.instance_times.extend(ids.iter().map(|&id| (id.into(), Instant::now())));
        state.cloud.instances.extend(found.into_iter().map(|(id, instance)| (id.into(), instance)));
        Ok(())
    }

    /// With `None`, an inventory of any age will do.
    pub async fn read_inventory(&self, vpc: &str, max_age: Option<Duration>) -> Result<(), Trouble> {
        let earliest = max_age.and_then(|age| Instant::now().checked_sub(age));
        // Whatever proves wrong while this caller waits is for the next to read again.
        let earliest = {
            let mut state = self.state();
            if state.has_inventory_from(earliest) {
                return Ok(());
            }
            state.first_read.get_or_insert_with(Instant::now);
            earliest.max(state.outdated_at)
        };
        let unless_read_meanwhile = async {
            if self.state().inventory_time.is_some_and(|time| Some(time) >= earliest) {
                return Ok(());
            }
            let read = self.begin_read();
            let inventory = read::inventory(&self.session, vpc).await.map_err(|failure| failure.trouble)?;
            self.state().store_inventory(inventory, read.began);
            Ok(())
        };
        self.reading_inventory.run(unless_read_meanwhile).await
    }

    /// Reads those that are not known, or are older than `max_age`. `tags` are those that the Service asks for.
    pub async fn read_parts(
        &self,
        balancer: &str,
        parts: Vec<(Part, String)>,
        tags: &Tags,
        max_age: Option<Duration>,
    ) -> Result<(), Failure> {
        for (part, key) in self.due_parts(balancer, parts, max_age) {
            let read = self.begin_read();
            let reading = match part {
                Part::ClassicTags | Part::NetworkTags => self.read_tags(part, &key, tags).await,
                Part::GroupAttributes => self.read_if_allowed(&self.group_attributes, part, &key).await,
                _ => part.read(&self.session, &key).await.map(Some),
            }?;
            let mut state = self.state();
            if let Some(reading) = reading {
                state.store_part(balancer, &key, reading, read.began);
            }
            state.memory(balancer).part_times.insert((part, key), Some(read.began));
        }
        Ok(())
    }

    fn due_parts(
        &self,
        balancer: &str,
        mut parts: Vec<(Part, String)>,
        max_age: Option<Duration>,
    ) -> Vec<(Part, String)> {
        let State { cloud, memories, .. } = &mut *self.state();
        let memory = memories.entry(balancer.to_owned()).or_default();
        memory.part_times.retain(|part, _| parts.contains(part));
        parts.retain(|(part, key)| {
            if !part.is_known(key, cloud) {
                return true;
            }
            // One that has no time yet is known because it has just been made.
            let Some(time) = *memory.part_times.entry((*part, key.clone())).or_insert(Some(Instant::now())) else {
                return true;
            };
            let may_miss_a_write = memory.in_doubt_until.is_some_and(|until| time < until);
            let max_age = max_age.map(|age| if may_miss_a_write { age.min(self.resync / 2) } else { age });
            max_age.is_some_and(|age| time.elapsed() > age)
        });
        parts
    }

    /// Tags that cannot be read are taken to be right when first seen, so that only later edits are written.
    async fn read_tags(&self, part: Part, key: &str, wanted: &Tags) -> Result<Option<Reading>, Failure> {
        let reading =
            if wanted.is_empty() { None } else { self.read_if_allowed(&self.describe_tags, part, key).await? };
        let is_known = part.is_known(key, &self.state().cloud);
        Ok(reading.or_else(|| (!is_known).then(|| Reading::Tags(wanted.clone()))))
    }

    async fn read_if_allowed(&self, call: &OptionalCall, part: Part, key: &str) -> Result<Option<Reading>, Failure> {
        if !call.is_due() {
            return Ok(None);
        }
        match part.read(&self.session, key).await {
            Err(failure) if failure.lacks_permission() => {
                call.refused(match part {
                    Part::GroupAttributes => GROUP_ATTRIBUTES_REFUSED,
                    _ => TAGS_REFUSED,
                });
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn begin_read(&self) -> ReadUnderWay<'_> {
        let began = Instant::now();
        self.state().reads_under_way.push(began);
        ReadUnderWay { observer: self, began }
    }
}

impl Drop for ReadUnderWay<'_> {
    fn drop(&mut self) {
        let reads = &mut self.observer.state().reads_under_way;
        if let Some(position) = reads.iter().position(|&began| began == self.began) {
            reads.swap_remove(position);
        }
    }
}

const TAGS_REFUSED: &str = "Load balancers' tags may not be read, so an edit of additional-resource-tags is missed if \
    it is made while Mooring is down. Fix: allow elasticloadbalancing:DescribeTags";
const GROUP_ATTRIBUTES_REFUSED: &str = "Target groups' attributes may not be read, so they are left as they are. \
    Fix: allow elasticloadbalancing:DescribeTargetGroupAttributes and ModifyTargetGroupAttributes";
