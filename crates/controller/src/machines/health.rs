//! Logs when the cloud as a whole stops answering, and when it answers again.

use std::time::{Duration, Instant};

use mooring_cloud::Reminder;

use super::lanes::OVERDUE_AFTER;
use super::reading::Batch;

const REMINDER_PERIOD: Duration = Duration::from_secs(300);

pub(super) struct CloudHealth {
    errors: Reminder,
    silence: Reminder,
    /// The latest failure, until the cloud answers again.
    pub trouble: Option<String>,
}

impl CloudHealth {
    pub fn new() -> Self {
        Self { errors: Reminder::every(REMINDER_PERIOD), silence: Reminder::every(REMINDER_PERIOD), trouble: None }
    }

    pub fn note_answers(&mut self, batch: &Batch, now: Instant) {
        // A read that hung may time out long after the cloud has recovered. Later reads have then replaced its readings.
        if let Some(trouble) = batch.readings.iter().find_map(|reading| reading.state.cloud_trouble()) {
            self.trouble = Some(trouble.in_full());
            if self.errors.is_due(trouble.kind, now) {
                tracing::warn!(
                    nodes = batch.size,
                    endpoint = trouble.endpoint(),
                    request_id = trouble.request_id(),
                    "The cloud cannot be read, so Nodes are left as they are: {trouble}"
                );
            }
        }
        if batch.is_complete && batch.size > 0 && self.is_recovery(batch, now) {
            tracing::info!("The cloud answers again");
            self.trouble = None;
            self.errors.clear();
            self.silence.clear();
        }
    }

    fn is_recovery(&self, batch: &Batch, now: Instant) -> bool {
        // The late answer of a slow cloud does not end its slowness.
        let was_prompt = now - batch.began < OVERDUE_AFTER;
        let began_after_silence = self.silence.last_said_at().is_some_and(|said_at| said_at < batch.began);
        self.errors.last_said_at().is_some() || (was_prompt && began_after_silence)
    }

    pub fn note_silence(&mut self, nodes: usize, began: Instant, now: Instant) {
        if nodes > 0 && self.silence.is_due((), now) {
            let seconds = (now - began).as_secs();
            tracing::warn!(nodes, "The cloud has not answered a read for {seconds} s");
            self.trouble.get_or_insert_with(|| format!("a read went unanswered for {seconds} s"));
        }
    }
}
