//! Internal to Mooring, with no stable interface: the rules that every load balancer shares.
