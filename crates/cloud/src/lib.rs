//! The provider contract, and what providers share: their start-up context, HTTP, TLS and retry.
//!
//! A provider crate offers two functions:
//!
//! - `connect(&Context) -> Result<Arc<dyn Provider>, Diagnostic>` reads and checks the config. It contacts nothing, so
//!   that a cloud that is down at start-up is an [`Answer::Unknown`] to recover from, not a crash loop.
//! - `read_snapshot(&Source, &Context) -> Option<Result<Vec<Machine>, Diagnostic>>` reads a saved API or CLI reply for
//!   `explain --from`, or gives `None` if the text is not that cloud's. It takes the address keys from the config
//!   file, if there is one, and needs no credentials.

mod backoff;
pub mod balancer;
mod connection;
mod context;
mod http;
pub mod load_balancer;
mod optional;
mod paging;
mod provider;
mod proxy;
mod repeats;
mod tls;

pub use crate::http::{Http, HttpOptions};
pub use backoff::Backoff;
pub use balancer::Balancer;
pub use connection::Connection;
pub use context::{CallObserver, Context, ReadFiles, SecretData, SecretReader};
pub use optional::OptionalCall;
pub use paging::PageBudget;
pub use provider::{Answer, Need, NodeQuery, Provider, Trouble, TroubleKind};
pub use proxy::ProxyRules;
pub use repeats::{Reminder, RepeatFilter};
pub use tls::{Thumbprint, TlsOptions, crypto_provider};
