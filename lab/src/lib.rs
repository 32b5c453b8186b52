//! Real servers and fakes for Mooring's end-to-end tests.
