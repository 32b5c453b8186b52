//! The provider contract, and what providers share: their start-up context, HTTP, TLS, login and retry.
//!
//! A cloud's crate exports a [`Descriptor`]. Its `connect` gives a [`Connection`], which holds a [`Provider`] of
//! machines and, where the cloud has them, its load balancers, routes and tags.

mod backoff;
pub mod balancer;
mod breaker;
mod connection;
mod context;
mod descriptor;
mod digest;
mod http;
#[cfg(feature = "in-process")]
#[doc(hidden)]
pub mod in_process;
pub mod load_balancer;
mod lock;
mod login;
mod optional;
mod origin;
mod paging;
mod provider;
mod proxy;
mod refusal;
mod repeats;
mod retry;
#[doc(hidden)]
pub mod routes;
mod saved;
mod single_flight;
#[doc(hidden)]
pub mod tags;
mod tls;

pub use crate::http::{Http, HttpOptions};
pub use backoff::Backoff;
pub use balancer::Balancer;
pub use breaker::Breaker;
pub use connection::Connection;
pub use context::{CallObserver, Context, ReadFiles, SecretData, SecretReader};
pub use descriptor::{ConnectOptions, Descriptor, StockController, UnsupportedMode};
pub use digest::digest;
pub use lock::lock;
pub use login::{Authenticator, Login, Refusals};
pub use optional::OptionalCall;
pub use origin::Origin;
pub use paging::PageBudget;
pub use provider::{Answer, Need, NodeQuery, Provider, TakeAnswer, Trouble, TroubleKind, gather_answers};
pub use proxy::ProxyRules;
#[doc(hidden)]
pub use refusal::{Refusal, RefusalKind};
pub use repeats::{Reminder, RepeatFilter};
pub use retry::{FailedTry, Retry};
pub use saved::{ListedState, Listing, ListingGaps, ReadListing, SavedFormat, Search};
pub use single_flight::SingleFlight;
pub use tls::{Thumbprint, TlsOptions, crypto_provider};
