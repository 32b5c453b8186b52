//! What the fake clouds share: a server that can misbehave, and a common way to fill and point at them.
//!
//! ```
//! use mooring_lab::fake::{FakeServer, Fault, Response, Rule};
//!
//! # #[tokio::main] async fn main() {
//! let server = FakeServer::start(None, |request| Response::new(200, "text/plain", request.path().to_owned())).await;
//! server.inject(Rule::new(Fault::Status(503)).when(|request| request.path() == "/servers").times(1));
//!
//! let get = async || mooring_lab::tls::client(None).get(server.url() + "/servers").send().await.unwrap().status();
//! assert_eq!([get().await, get().await], [503, 200]);
//! assert_eq!(server.calls(), 2);
//! # }
//! ```

mod cloud;
mod fault;
mod message;
mod server;

pub use cloud::{FakeCloud, FakeMachine, FakeNic, MachineState};
pub use fault::{Fault, Rule, RuleHandle};
pub use message::{Request, Response};
pub use server::FakeServer;
