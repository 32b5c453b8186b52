//! Internal to Mooring, with no stable interface: the rules of audit, explain and node-ip.
