//! The version of Octavia's API, which a gateway may not pass on.

use mooring_cloud::{OptionalCall, Trouble, TroubleKind};
use mooring_input::Record;
use mooring_openstack::api::{Call, CallError, Service, Session};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::model::{Id, Observed, Version};

#[derive(Default)]
pub(super) struct VersionReader {
    call: OptionalCall,
    /// The version, or why there is none.
    last_answer: Mutex<Option<Result<Version, String>>>,
}

impl VersionReader {
    pub async fn read_into(&self, observed: &mut Observed, session: &Session) -> Result<(), Trouble> {
        let mut last_answer = self.last_answer.lock().await;
        let answer = match last_answer.clone() {
            Some(answer) if answer.is_ok() || !self.call.is_due() => answer,
            _ => self.ask(session).await?,
        };
        match last_answer.insert(answer) {
            Ok(version) => observed.version = Some(*version),
            Err(why) => observed.version_trouble = Some(why.clone()),
        }
        Ok(())
    }

    /// An outage is an error, since what is built during one would lack its tags for good.
    async fn ask(&self, session: &Session) -> Result<Result<Version, String>, Trouble> {
        match newest_version(session).await {
            Ok(version) => Ok(Ok(version)),
            Err(error) if matches!(error.trouble().kind, TroubleKind::Unreachable | TroubleKind::Throttled) => {
                Err(error.into())
            }
            Err(error) => {
                self.call.refused(format_args!(
                    "Octavia's version is not known, so load balancers go without optional features: {error}. \
                     Fix: ask the cloud's operator to let GET through to the root of Octavia's endpoint"
                ));
                Ok(Err(error.to_string()))
            }
        }
    }
}

async fn newest_version(session: &Session) -> Result<Version, CallError> {
    #[derive(Deserialize)]
    struct Reply {
        versions: Vec<Record<Id>>,
    }
    let reply: Reply = session.json(&Call::get("list_octavia_versions", Service::LOAD_BALANCER.root(), &[])).await?;
    let ids = reply.versions.iter().filter_map(|version| version.as_result().ok());
    let minors = ids.filter_map(|version| version.id.strip_prefix("v2.")?.parse().ok());
    let none = || Trouble::new(TroubleKind::BadReply, "Octavia lists no version 2 of its API").into();
    minors.max().map(Version).ok_or_else(none)
}
