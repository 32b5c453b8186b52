//! Readers for the files and values that operators type.
