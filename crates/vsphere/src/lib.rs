//! Mooring's vSphere provider.
