use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::Diagnostic;

/// One mebibyte, for stating size limits.
pub const MIB: usize = 1 << 20;

/// What Windows-1252 puts at 0x80 to 0x9F, where it differs from Latin-1.
const WINDOWS_1252_HIGH: &str = "€\u{fffd}‚ƒ„…†‡ˆ‰Š‹Œ\u{fffd}Ž\u{fffd}\u{fffd}‘’“”•–—˜™š›œ\u{fffd}žŸ";

/// A named text, decoded and with `\n` line ends. It has no `Debug`, as it may hold secrets.
#[derive(Clone)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Takes UTF-8, UTF-16 or Windows-1252, with or without a byte order mark, and any line ends.
    pub fn new(name: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        let mut text = decode(bytes.as_ref());
        if text.contains('\r') {
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
        }
        Self { name: name.into(), text }
    }

    /// Reads a file of at most `limit` bytes.
    pub fn read(path: &Path, limit: usize) -> Result<Self, Diagnostic> {
        Ok(Self::new(path.display().to_string(), read_limited(path, limit)?))
    }

    /// Reads a stream, such as standard input, of at most `limit` bytes.
    pub fn from_reader(name: &str, reader: impl Read, limit: usize) -> Result<Self, Diagnostic> {
        Ok(Self::new(name, take_limited(name, reader, limit)?))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// A fault of the file as a whole. Add a line with [`Diagnostic::at_line`].
    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.name, problem, fix)
    }
}

/// Reads a file's bytes, refusing more than `limit`.
pub fn read_limited(path: &Path, limit: usize) -> Result<Vec<u8>, Diagnostic> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    take_limited(&name, file, limit)
}

fn take_limited(name: &str, reader: impl Read, limit: usize) -> Result<Vec<u8>, Diagnostic> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    if bytes.len() > limit {
        let problem = format!("the file is larger than the limit of {} MiB", limit.div_ceil(MIB));
        return Err(Diagnostic::new(name, problem, "check that this is the file you meant"));
    }
    Ok(bytes)
}

fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    let fix = match error.kind() {
        ErrorKind::PermissionDenied => "let the user that runs Mooring read it",
        ErrorKind::IsADirectory => "name a file in that directory",
        _ => "check the path and, in a pod, the volume mount",
    };
    Diagnostic::new(name, format!("cannot read the file: {error}"), fix)
}

fn decode(bytes: &[u8]) -> String {
    match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        [1..=0x7f, 0, 1..=0x7f, 0, ..] => decode_utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7f, 0, 1..=0x7f, ..] => decode_utf16(bytes, u16::from_be_bytes),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.trim_start_matches('\u{feff}').to_owned(),
            Err(_) => {
                bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).iter().map(|&byte| windows_1252(byte)).collect()
            }
        },
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks::<2>().0.iter().map(|&pair| unit(pair));
    char::decode_utf16(units).map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

fn windows_1252(byte: u8) -> char {
    let special = byte.checked_sub(0x80).and_then(|index| WINDOWS_1252_HIGH.chars().nth(index.into()));
    special.unwrap_or(byte.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_editors_save_them_read_alike() {
        let text = "café: “x”\r\nb: 2\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms = [
            text.as_bytes().to_vec(),
            [b"\xef\xbb\xbf", text.as_bytes()].concat(),
            [b"\xff\xfe", &utf16[..]].concat(),
            utf16,
            b"caf\xe9: \x93x\x94\rb: 2\r".to_vec(),
        ];
        for form in forms {
            assert_eq!(Source::new("f", form).text(), "café: “x”\nb: 2\n");
        }
    }

    #[test]
    fn a_run_of_byte_order_marks_is_no_danger() {
        assert!(Source::new("f", b"\xef\xbb\xbf".repeat(300_000)).text().is_empty());
    }

    #[test]
    fn input_past_the_limit_is_refused() {
        assert!(Source::from_reader("f", &vec![b'a'; MIB][..], MIB).is_ok());
        let error = Source::from_reader("f", std::io::repeat(b'a'), MIB).err().unwrap();
        assert!(error.to_string().contains("limit of 1 MiB"), "{error}");
    }
}
