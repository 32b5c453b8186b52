//! The lifecycle controller.

use crate::run::Shared;

pub(crate) async fn run(_shared: Shared) {}
