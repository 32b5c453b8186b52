//! The faults of a cloud.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::replicas::Replicas;
use crate::fake::{FakeCloud, Fault, Rule, RuleHandle};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    Throttle,
    Hang,
    /// Lists come in small pages, of which only the first arrives.
    TruncatedPages,
    CutBodies,
    Resets,
    Reorder,
    /// Pages of a gateway with the statuses 200, 404 and 502.
    Html,
    ExpiredCredentials,
    WrongProject,
}

/// Weather that has begun.
pub struct Spell {
    cloud: Arc<dyn FakeCloud>,
    weather: Weather,
    rules: Vec<RuleHandle>,
    calls_before: usize,
}

impl Weather {
    pub const ALL: [Self; 9] = [
        Self::Throttle,
        Self::Hang,
        Self::TruncatedPages,
        Self::CutBodies,
        Self::Resets,
        Self::Reorder,
        Self::Html,
        Self::ExpiredCredentials,
        Self::WrongProject,
    ];

    pub fn begin(self, cloud: Arc<dyn FakeCloud>, seed: u64) -> Spell {
        let calls_before = cloud.server().calls();
        self.switch(&*cloud, Some(seed));
        let faults = match self {
            Self::Hang => vec![Fault::Hang],
            Self::CutBodies => vec![Fault::CutShort],
            Self::Resets => vec![Fault::Reset, Fault::LoseAnswer],
            Self::Html => [200, 404, 502].map(Fault::Html).to_vec(),
            _ => Vec::new(),
        };
        // The first call meets a fault for certain. Later ones may get through, so that a lookup can fail halfway.
        let first = faults.first().map(|fault| Rule::new(fault.clone()).times(1));
        let later = faults.iter().zip(1..).map(|(fault, n)| Rule::new(fault.clone()).probability(0.4, seed ^ n));
        let rules = first.into_iter().chain(later).map(|rule| cloud.server().inject(rule)).collect();
        Spell { cloud, weather: self, rules, calls_before }
    }

    /// `None` switches off.
    fn switch(self, cloud: &dyn FakeCloud, seed: Option<u64>) {
        match self {
            Self::Throttle => cloud.throttle_every(seed.map(|_| 2)),
            Self::TruncatedPages => cloud.fail_later_pages(seed.is_some()),
            Self::Reorder => cloud.reorder_lists(seed),
            Self::ExpiredCredentials if seed.is_some() => cloud.expire_credentials(),
            Self::WrongProject => cloud.wrong_project(seed.is_some()),
            _ => {}
        }
    }

    /// How long it lasts once it has been felt. Faults that hide machines outlast the deletion delay.
    fn length(self) -> Duration {
        match self {
            Self::TruncatedPages | Self::Html | Self::WrongProject => Duration::from_secs(2),
            _ => Duration::from_millis(500),
        }
    }
}

impl Spell {
    /// Ends it at once. A call that hangs goes on hanging.
    pub fn lift(&self) {
        self.weather.switch(&*self.cloud, None);
        self.cloud.server().clear_faults();
    }

    /// Waits until the controller has felt it, ends it, and gives the number of calls that met it.
    pub(super) async fn end(self, replicas: &mut Replicas, endless_hangs: bool) -> Result<usize> {
        replicas.wait("a call to the cloud", |_| (self.struck() > 0).then_some(())).await?;
        replicas.pass(self.weather.length()).await?;
        let struck = self.struck();
        self.lift();
        if self.weather == Weather::Hang && !endless_hangs {
            self.cloud.server().resume().await;
        }
        self.cloud.server().clear_log();
        replicas.journal.note(format_args!("{:?} ends, having met {struck} calls", self.weather));
        Ok(struck)
    }

    fn struck(&self) -> usize {
        match self.rules.is_empty() {
            true => self.cloud.server().calls() - self.calls_before,
            false => self.rules.iter().map(RuleHandle::hits).sum(),
        }
    }
}
