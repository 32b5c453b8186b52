//! Where a worker stands. A sync is one comparison of a Service with its load balancer, with the changes that follow.
//!
//! ```text
//! Sleeping ─▶ QueuedToPlan ─▶ Planning ─▶ EditingService ─▶ QueuedToChange ─▶ Changing ─▶ Sleeping
//!                                                                 ▲              │
//!                                                                 └──────────────┘  for each change
//! ```
//!
//! Only `--concurrent-service-syncs` workers may call the cloud at once. A worker holds such a slot for one call, and
//! queues again for the next, so that one that waits for the cloud holds up no other.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_cloud::Backoff;
use mooring_cloud::load_balancer::{Goal, Plan, Report, Step};

use super::tracked::Edit;
use super::unconfirmed::UnconfirmedCreate;

/// How often to look at a load balancer that takes no changes just now.
pub(super) const POLLING: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
/// How long a plan is worth keeping while the cloud works on one of its changes.
const PLAN_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) enum Phase {
    Sleeping {
        until: Instant,
        wakes_for_nodes: bool,
    },
    QueuedToPlan,
    Planning {
        goal: Goal,
        began: Timestamp,
    },
    /// It brings the finalizer, annotations or status in line with the plan.
    EditingService {
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        edit: Edit,
    },
    QueuedToChange {
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
    },
    /// A create is noted on the Service before it is sent, so that a restart does not send it again.
    NotingCreate {
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        edit: Edit,
        create: UnconfirmedCreate,
    },
    /// The executor has the plan.
    Changing {
        sync: Box<SyncState>,
        kind: ChangeKind,
    },
    /// The create's result is known.
    ClearingNote {
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        edit: Edit,
        step: Step,
    },
    /// The cloud is still at work on the last change.
    WaitingForCloud {
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        until: Instant,
    },
    Finished,
}

pub(super) enum ChangeKind {
    Members,
    Create(UnconfirmedCreate),
    Other,
}

impl Phase {
    pub fn wants_slot(&self) -> bool {
        matches!(self, Self::QueuedToPlan | Self::QueuedToChange { .. })
    }

    /// A create has its slot before it is noted, so that it is sent at the time that the note gives.
    pub fn holds_slot(&self) -> bool {
        matches!(self, Self::Planning { .. } | Self::NotingCreate { .. } | Self::Changing { .. })
    }

    /// The write to the Service that has to wait for its turn. A create's note does not, since it has a slot.
    pub fn queued_edit(&self) -> Option<&Edit> {
        match self {
            Self::EditingService { edit, .. } | Self::ClearingNote { edit, .. } => Some(edit),
            _ => None,
        }
    }

    pub fn timer(&self) -> Option<Instant> {
        match self {
            Self::Sleeping { until, .. } | Self::WaitingForCloud { until, .. } => Some(*until),
            _ => None,
        }
    }
}

/// A sync that has its plan.
pub(super) struct SyncState {
    pub goal: Goal,
    pub report: Report,
    /// An earlier create may still take effect, so nothing else is created.
    pub awaits_create: bool,
    /// An earlier sync failed a short while ago, so only members change.
    pub is_backing_off: bool,
    pub progress: Progress,
    pub polling: Backoff,
    /// From then on, a cloud that is still busy ends the sync.
    pub expires_at: Instant,
}

/// What has become of a plan's changes.
#[derive(Default)]
pub(super) struct Progress {
    pub skipped_any: bool,
    pub changed_members: bool,
    pub changed_more: bool,
    pub first_failure: Option<String>,
    pub members_failed: bool,
}

impl SyncState {
    pub fn new(goal: Goal, report: Report, awaits_create: bool, now: Instant) -> Self {
        Self {
            goal,
            report,
            awaits_create,
            is_backing_off: false,
            progress: Progress::default(),
            polling: POLLING,
            expires_at: now + PLAN_TIMEOUT,
        }
    }

    /// Each change gets the whole time to finish in.
    pub fn restart_timeout(&mut self, now: Instant) {
        self.polling.reset();
        self.expires_at = now + PLAN_TIMEOUT;
    }
}

/// How a sync ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Settled,
    Changed,
    Busy,
    /// The Service changed under a write of ours.
    Conflict,
    Refused,
    Failed,
    /// Something other than a change of members failed, so those can go on.
    PartlyFailed,
    /// The plan holds only changes that must wait for the next retry.
    BackingOff,
    DryRun,
}

impl Outcome {
    pub fn metric_label(self) -> &'static str {
        match self {
            Self::Settled => "settled",
            Self::Changed => "changed",
            Self::Busy | Self::BackingOff => "busy",
            Self::Conflict => "conflict",
            Self::Refused => "refused",
            Self::Failed | Self::PartlyFailed => "failed",
            Self::DryRun => "dry_run",
        }
    }
}
