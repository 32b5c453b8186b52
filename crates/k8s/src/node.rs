//! The part of a Node that Mooring uses. Everything else, such as its images, is skipped while parsing.

pub mod moves;
mod protobuf;
mod record;
mod wire;

pub use record::{
    LABELS_PENDING_ANNOTATION, NetworkCondition, NodeRecord, PackedLabels, REGION_LABELS, UNINITIALISED_TAINT,
};
