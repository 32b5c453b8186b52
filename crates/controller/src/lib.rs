//! Mooring's Kubernetes side: watches, writes, Events, election and metrics.
