//! Mooring's address choice: machines, policy, ranking and reasons.
