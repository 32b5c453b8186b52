//! Mooring's AWS provider.
