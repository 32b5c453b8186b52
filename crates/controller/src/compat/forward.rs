//! Passes each value of a watch channel on to a channel of another type.

use tokio::sync::watch;

pub(super) struct Forward<Old, New> {
    source: watch::Receiver<Old>,
    target: watch::Sender<New>,
    convert: fn(&Old) -> New,
}

impl<Old, New> Forward<Old, New> {
    pub fn new(mut source: watch::Receiver<Old>, convert: fn(&Old) -> New) -> Self {
        let target = watch::Sender::new(convert(&source.borrow_and_update()));
        Self { source, target, convert }
    }

    pub fn subscribe(&self) -> watch::Receiver<New> {
        self.target.subscribe()
    }

    /// Runs until the source's sender is dropped. The last value stays readable.
    pub async fn run(mut self) {
        while self.source.changed().await.is_ok() {
            self.target.send_replace((self.convert)(&self.source.borrow_and_update()));
        }
    }
}
