//! Mooring's bare-metal provider.
