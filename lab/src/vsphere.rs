//! Seeding clients and a fake for vSphere.
