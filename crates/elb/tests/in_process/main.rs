//! Load balancers against the lab's fake of AWS, in process and on a paused clock.

mod classic;
mod interfaces;
mod leaks;
mod network;
mod refusals;
mod rights;
mod rules;
mod site;
mod subnets;
mod traffic;
