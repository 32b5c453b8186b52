//! What each fuzz target asserts. A function takes any bytes, and panics if the product breaks a rule on them.
//!
//! xtask's tests include this folder too, so that it is linted and run on the seeds with no nightly toolchain.

mod arguments;
mod clouds;
mod files;
mod kubernetes;
mod machines;
mod xml;

// Private parts of the product that depend on nothing else in their crates.
#[path = "../../../crates/aws/src/xml.rs"]
#[allow(dead_code)]
mod ec2_xml;
#[path = "../../../crates/mooring/src/cli/values.rs"]
#[allow(dead_code)]
mod flag_values;
#[path = "../../../crates/mooring/src/cli/go_style.rs"]
mod go_style;
#[path = "../../../crates/vsphere/src/vim/xml.rs"]
#[allow(dead_code)]
mod soap_xml;

pub use arguments::{flags, selectors};
pub use clouds::{aws, openstack};
pub use files::{env_file, gcfg, yaml};
pub use kubernetes::kubernetes;
pub use machines::{inventory, policy, saved};
use mooring_input::{Diagnostic, Source};
pub use xml::{ec2, soap};

/// Reads the bytes as a file. An error must lie within it, and the file as Windows saves it must read the same.
fn read_file<T: PartialEq + std::fmt::Debug>(
    data: &[u8],
    read: impl Fn(&Source) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let source = Source::new("input", data);
    let result = read(&source);
    if let Some(line) = result.as_ref().err().and_then(Diagnostic::line) {
        assert!((1..=source.text().lines().count() + 1).contains(&line), "no such line: {result:?}");
    }
    let windows = Source::new("input", format!("\u{feff}{}", source.text().replace('\n', "\r\n")));
    assert_eq!(read(&windows), result, "with a byte order mark and CRLF");
    result
}
