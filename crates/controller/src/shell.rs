//! The asynchronous shell around the engine. It decides nothing: it feeds in what happens, and carries out the actions.

mod dispatcher;
mod executor;
mod lookup;
mod main_loop;
mod probe;
mod service_watch;
mod writer;

pub use main_loop::Controllers;
