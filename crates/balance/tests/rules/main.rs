//! Tables of cases for each module of the crate.

mod drain;
mod members;
mod service;
mod world;
