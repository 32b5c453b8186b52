//! Readers for the files and values that operators type.
//!
//! Every reader reports a [`Diagnostic`] with file, line and fix. None of them quotes a value on its own, because the
//! files hold passwords: a caller that knows a value to be harmless may add it.

mod diagnostic;
pub mod gcfg;
mod record;
mod source;
mod text;
mod values;
pub mod yaml;

pub use diagnostic::Diagnostic;
pub use record::{Record, UnreadableRecord, or_default};
pub use source::{MIB, Source, read_limited};
pub use text::{is_printable, printable};
pub use values::{nearest, parse_bool, parse_duration, same_key, split_list, unquote};
