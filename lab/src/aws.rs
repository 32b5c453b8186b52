//! Seeding clients and a fake for AWS.
