//! For tests: HTTP clients whose calls a function answers. With no socket in the way, a paused clock can run a whole
//! cloud crate through hours of retries and stale reads in a moment.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};

pub type Reply = Pin<Box<dyn Future<Output = io::Result<Response<Bytes>>> + Send>>;
pub type Handler = Arc<dyn Fn(Request<Bytes>) -> Reply + Send + Sync>;

thread_local! {
    static HANDLER: RefCell<Option<Handler>> = const { RefCell::new(None) };
}

/// Every client that `connect` builds sends its calls to `handler`.
pub fn with<T>(handler: Handler, connect: impl FnOnce() -> T) -> T {
    HANDLER.set(Some(handler));
    let connected = connect();
    HANDLER.set(None);
    connected
}

pub(crate) fn current() -> Option<Handler> {
    HANDLER.with_borrow(Clone::clone)
}
