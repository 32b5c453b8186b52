//! The lifecycle controller.

use crate::run::Shared;

pub struct LifecycleSettings {
    pub period: std::time::Duration,
    pub deletion_delay: std::time::Duration,
}

pub(crate) async fn run(_shared: Shared, _settings: LifecycleSettings) {}
