//! The provider: start-up, and how a lookup is split into batches that share EC2 fairly.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use mooring_cloud::{
    Answer, Breaker, Context, Http, HttpOptions, Need, NodeQuery, Provider, TakeAnswer, TlsOptions, Trouble,
    TroubleKind, gather_answers,
};
use mooring_core::StockRules;
use mooring_input::{Diagnostic, MIB};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::clock::Clock;
use crate::config::Config;
use crate::credentials::{Chain, Credentials, Fetcher};
use crate::ec2::{Ec2, LARGEST_REPLY, MOST_FILTER_VALUES, Priority};
use crate::endpoint::Endpoints;
use crate::identity::Identity;
use crate::imds::{self, Imds};
use crate::labels::Labeller;
use crate::lazy::Lazy;
use crate::profile::Settings;
use crate::query::QueryClient;
use crate::region;
use crate::scope::Scope;
use crate::search::{Key, Searcher};
use crate::translate::Translator;

/// For the metadata service and credential agents, which answer at once or not at all.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(5);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(120);
/// A lookup of at most this many Nodes has a lane of its own.
const SMALL_LOOKUP: usize = 20;
/// After this many failed batches in a row, the rest of a lookup is not sent.
const FAILURES_TO_GIVE_UP: usize = 3;

pub(crate) struct Aws {
    configured_region: Option<String>,
    scope: Scope,
    pub rules: Arc<StockRules>,
    pub endpoints: Endpoints,
    chain: Chain,
    http: Http,
    local_http: Http,
    imds: Option<Arc<Imds>>,
    /// Built once the region is known.
    searcher: Lazy<Searcher>,
    labeller: Labeller,
    lanes: Lanes,
}

/// Batches in flight, which bound the memory that replies take. No lane waits for another.
struct Lanes {
    small: Semaphore,
    joining: Semaphore,
    refresh: Semaphore,
}

impl Aws {
    pub(crate) fn new(context: &Context, config: &Config) -> Result<Self, Diagnostic> {
        let settings = Settings::read(context)?;
        let imds_url = imds::url(&config.overrides, &settings)?;
        let configured_region =
            config.region.clone().map_or_else(|| region_from(&settings), |region| Ok(Some(region)))?;
        if configured_region.is_none() && imds_url.is_none() {
            let problem = "the AWS region is not set, and the metadata service is switched off";
            return Err(Diagnostic::new("AWS_REGION", problem, "set it, or Region in the cloud config"));
        }
        let ca =
            settings.get("ca_bundle").map(|path| context.files.read(Path::new(&path.text), 4 * MIB)).transpose()?;
        let tls = TlsOptions { ca, ..TlsOptions::default() };
        let local = HttpOptions { tls: tls.clone(), timeout: LOCAL_TIMEOUT, reply_limit: MIB, use_proxy: false };
        let local_http = Http::new(context, local)?;
        let allows_v1 = !settings.is_on("ec2_metadata_v1_disabled")?;
        let imds = imds_url.map(|url| Arc::new(Imds::new(local_http.clone(), url, allows_v1)));
        let mut chain = Chain::choose(&settings, imds.as_ref())?;
        chain.roles.extend(config.role.clone());
        Ok(Self {
            configured_region,
            scope: config.scope.clone(),
            rules: config.rules.clone(),
            endpoints: Endpoints::new(config.overrides.clone(), &settings)?,
            chain,
            http: Http::new(context, HttpOptions { tls, reply_limit: LARGEST_REPLY, ..HttpOptions::default() })?,
            imds,
            local_http,
            searcher: Lazy::new(),
            labeller: Labeller::new(config.topology_types.clone()),
            lanes: Lanes { small: Semaphore::new(16), joining: Semaphore::new(2), refresh: Semaphore::new(2) },
        })
    }

    fn known_region(&self) -> Option<&String> {
        self.configured_region.as_ref().or_else(|| Some(&self.searcher.get()?.region))
    }

    async fn find_region(&self) -> Result<String, Trouble> {
        let unknown = |kind, cause: &dyn std::fmt::Display| {
            let fix = "set AWS_REGION or Region in the cloud config, or run on the host network";
            Trouble::new(kind, format!("the AWS region is unknown ({cause}): {fix}"))
        };
        let Some(imds) = self.imds.as_ref().filter(|_| self.configured_region.is_none()) else {
            return self.configured_region.clone().ok_or_else(|| unknown(TroubleKind::Denied, &"nothing names it"));
        };
        let identity = imds.identity().await.map_err(|trouble| unknown(trouble.kind, &trouble))?;
        region::parse(&identity.region).map_err(|_| unknown(TroubleKind::BadReply, &"the metadata service names none"))
    }

    pub(crate) async fn searcher(&self) -> Result<&Searcher, Trouble> {
        self.searcher.get_or(self.start()).await
    }

    async fn start(&self) -> Result<Searcher, Trouble> {
        let region = self.find_region().await?;
        let endpoint = self.endpoints.ec2(&region);
        tracing::info!("Using EC2 in {region} at {}, with {}", endpoint.url, self.chain);
        let clock = Arc::new(Clock::default());
        let fetcher = Fetcher {
            chain: self.chain.clone(),
            sts: QueryClient::new(self.http.clone(), self.endpoints.sts(&region), clock.clone()),
            http: self.http.clone(),
            local_http: self.local_http.clone(),
        };
        let credentials = Credentials::new(fetcher, clock.clone());
        let ec2 = Ec2::new(QueryClient::new(self.http.clone(), endpoint, clock), credentials);
        Ok(Searcher::new(region, ec2, self.imds.clone(), self.scope.clone()))
    }

    async fn batch(
        &self,
        searcher: &Searcher,
        nodes: &[&NodeQuery],
        need: Need,
        is_small: bool,
        breaker: &Breaker,
    ) -> Vec<Answer> {
        let (lane, priority) = match (is_small, nodes.iter().any(|node| node.wants_labels)) {
            (true, _) => (&self.lanes.small, Priority::Urgent),
            (false, true) => (&self.lanes.joining, Priority::Urgent),
            (false, false) => (&self.lanes.refresh, Priority::Background),
        };
        let _turn = lane.acquire().await;
        if let Err(trouble) = breaker.check() {
            return vec![Answer::Unknown(trouble); nodes.len()];
        }
        let mut translator = Translator::new(&self.rules, Some(&searcher.region));
        let mut answers = searcher.find(nodes, need, priority, &mut translator).await;
        breaker.record(outage(&answers));
        let unlabelled = answers.iter_mut().zip(nodes).filter_map(|(answer, node)| match answer {
            Answer::Found(machine) if node.wants_labels && need == Need::Addresses => Some(&mut **machine),
            _ => None,
        });
        let unlabelled: Vec<_> = unlabelled.collect();
        if !unlabelled.is_empty() {
            self.labeller.label(&searcher.ec2, unlabelled).await;
        }
        answers
    }
}

#[async_trait]
impl Provider for Aws {
    fn owns(&self, node: &NodeQuery) -> bool {
        // Until the metadata service has named the region, a lookup turns another region's Node away instead.
        let identity = Identity::of(node);
        let is_elsewhere = self.known_region().is_some_and(|ours| identity.other_region(ours).is_some());
        identity != Identity::Foreign && !is_elsewhere
    }

    fn region(&self) -> Option<String> {
        self.known_region().cloned()
    }

    async fn lookup(&self, nodes: &[NodeQuery], need: Need) -> Vec<Answer> {
        gather_answers(self, nodes, need).await
    }

    async fn lookup_each(&self, nodes: &[NodeQuery], need: Need, take: &TakeAnswer<'_>) {
        let deadline = Instant::now() + LOOKUP_TIMEOUT;
        let fail_all =
            |trouble: Trouble| (0..nodes.len()).for_each(|index| take(index, Answer::Unknown(trouble.clone())));
        let searcher = match self.searcher().await {
            Ok(searcher) => searcher,
            Err(trouble) => return fail_all(trouble),
        };
        // New Nodes first, and Nodes that one search finds side by side.
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_by_cached_key(|&index| (!nodes[index].wants_labels, Key::first_for(&nodes[index])));
        let breaker = &Breaker::new(FAILURES_TO_GIVE_UP);
        let mut batches = FuturesUnordered::new();
        for indices in order.chunks(MOST_FILTER_VALUES) {
            batches.push(async move {
                let batch: Vec<_> = indices.iter().map(|&index| &nodes[index]).collect();
                (indices, self.batch(searcher, &batch, need, nodes.len() <= SMALL_LOOKUP, breaker).await)
            });
        }
        // This stands for each Node whose batch does not end in time.
        fail_all(Trouble::new(TroubleKind::Unreachable, format!("EC2 gave no answer within {LOOKUP_TIMEOUT:?}")));
        while let Ok(Some((indices, batch))) = timeout_at(deadline, batches.next()).await {
            indices.iter().zip(batch).for_each(|(&index, answer)| take(index, answer));
        }
    }
}

/// The trouble that failed a whole batch. EC2 may answer for some zones only, and the next batch may lie in those.
fn outage(answers: &[Answer]) -> Option<&Trouble> {
    if answers.iter().any(|answer| matches!(answer, Answer::Found(_))) {
        return None;
    }
    answers.iter().find_map(|answer| match answer {
        Answer::Unknown(trouble) if trouble.kind.is_cloud_wide() => Some(trouble),
        _ => None,
    })
}

fn region_from(settings: &Settings) -> Result<Option<String>, Diagnostic> {
    let setting =
        settings.var("AWS_REGION").or_else(|| settings.var("AWS_DEFAULT_REGION")).or_else(|| settings.key("region"));
    setting.map(|setting| region::parse(&setting.text).map_err(|fix| setting.error("not a region", fix))).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::context;

    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "A"), ("AWS_SECRET_ACCESS_KEY", "B")];

    fn connect(vars: &[(&str, &str)]) -> Result<Aws, Diagnostic> {
        let context = context(vars);
        Aws::new(&context, &Config::read(&context)?)
    }

    #[test]
    fn only_ec2_nodes_of_our_region_are_ours() {
        let aws = connect(&[KEYS[0], KEYS[1], ("AWS_REGION", "us-west-2")]).unwrap();
        for (provider_id, is_ours) in [
            (None, true),
            (Some("aws:///us-west-2-lax-1a/i-1"), true),
            (Some("aws:///i-1"), true),
            (Some("aws:///us-west-2a/vol-1"), true),
            (Some("aws:///us-west-1a/i-1"), false),
            (Some("aws:///us-west-2a/task/fargate-ip-10-0-0-5"), false),
            (Some("openstack:///i-1"), false),
        ] {
            let node = NodeQuery { name: "n".into(), provider_id: provider_id.map(Into::into), ..NodeQuery::default() };
            assert_eq!(aws.owns(&node), is_ours, "{provider_id:?}");
        }
    }

    #[test]
    fn without_the_metadata_service_region_and_credentials_must_be_given() {
        let error = |vars| connect(vars).err().unwrap().to_string();
        assert!(error(&KEYS).starts_with("AWS_REGION: the AWS region is not set"));
        assert!(error(&[("AWS_DEFAULT_REGION", "us-east-1")]).contains("no source of AWS credentials"));
    }
}
