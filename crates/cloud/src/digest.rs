use std::hash::{DefaultHasher, Hash, Hasher};

/// Stands in for a value that is only ever compared. It is no secure hash, and differs between builds, so never store it.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
