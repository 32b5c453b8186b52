//! Fields that may be `null`.

use serde::{Deserialize, Deserializer};

/// Some deployments send `null` where others send an empty value.
pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
