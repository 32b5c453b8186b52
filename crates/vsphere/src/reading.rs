use std::collections::HashMap;
use std::sync::Arc;

use crate::vim::Ref;
use crate::vm::Vm;

/// A VM as it was just read, or as it was last read if the watch knows it to be unchanged.
#[derive(Clone)]
pub(crate) struct Reading {
    pub id: Arc<str>,
    pub vm: Arc<Vm>,
    /// What is above it in the inventory, nearest first. Empty unless labels were asked for.
    pub ancestors: Vec<Arc<Ref>>,
}

/// By VM id. A VM that is left out no longer exists.
pub(crate) type Readings = HashMap<Arc<str>, Reading>;
