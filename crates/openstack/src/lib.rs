//! Mooring's OpenStack provider.
