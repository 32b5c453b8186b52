//! Seeding clients and a fake for OpenStack.
