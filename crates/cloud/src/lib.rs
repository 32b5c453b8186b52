//! The provider contract of Mooring, and the HTTP client that providers share.
