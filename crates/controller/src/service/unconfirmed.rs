//! A create whose result is not known. It is kept on the Service, so that a restart does not forget it.

use jiff::{SignedDuration, Timestamp};
use mooring_cloud::load_balancer::{Notice, Plan};
use mooring_input::printable;
use serde::{Deserialize, Serialize};

use crate::service_record::ServiceRecord;

pub(super) const ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/unconfirmed-create";
/// How long after it was sent a request may still take effect.
const LANDING_MINUTES: i64 = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnconfirmedCreate {
    /// As the plan named it.
    pub creates: String,
    pub sent: Timestamp,
}

impl UnconfirmedCreate {
    pub fn of(record: &ServiceRecord) -> Option<Self> {
        serde_json::from_str(record.service.annotations.get(ANNOTATION)?).ok()
    }

    /// `read_at` is when the reads for `plan` began.
    pub fn may_still_land(&self, plan: &dyn Plan, read_at: Timestamp) -> bool {
        self.is_recent(read_at) && !plan.has_landed(&self.creates)
    }

    /// Another replica's clock may be ahead, but a time far in the future must not hold the Service for good.
    fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.sent).abs() < SignedDuration::from_mins(LANDING_MINUTES)
    }

    pub fn notice(&self) -> Notice {
        let problem = format!(
            "The request to create {} may still take effect, so Mooring waits up to {LANDING_MINUTES} minutes for it \
             before it creates anything else or lets the Service go",
            printable(&self.creates)
        );
        let fix = format!("none is needed. If the request is known to be lost, remove the annotation {ANNOTATION}");
        Notice::failure(problem, fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_ends_whichever_way_the_clocks_differ() {
        let create = UnconfirmedCreate { creates: "it".into(), sent: Timestamp::UNIX_EPOCH };
        for (seconds, is_recent) in [(0, true), (299, true), (300, false), (-299, true), (-300, false)] {
            assert_eq!(create.is_recent(Timestamp::from_second(seconds).unwrap()), is_recent, "{seconds}");
        }
        assert!(!create.is_recent(Timestamp::MAX) && !create.is_recent(Timestamp::MIN));
    }
}
