//! The asynchronous shell around the engine. It decides nothing: it feeds in what happens, and carries out the actions.

mod dispatcher;
mod executor;
mod lookup;
mod main_loop;
mod probe;
mod service_watch;
mod writer;

#[cfg(test)]
pub(crate) use executor::send as send_to_cloud;
pub use main_loop::Controllers;
