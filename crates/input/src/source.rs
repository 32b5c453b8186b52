use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::Diagnostic;

/// One mebibyte, for stating size limits.
pub const MIB: usize = 1 << 20;
/// From the first byte that is not ASCII. The detector reads only 5 MiB a second from there on.
const DETECTION_SAMPLE: usize = MIB / 4;

/// A named text, decoded and with `\n` line ends. It has no `Debug`, as it may hold secrets.
#[derive(Clone)]
pub struct Source {
    name: String,
    text: String,
    size: usize,
}

impl Source {
    /// Takes UTF-8, UTF-16 with a byte order mark, and any line ends. A legacy encoding such as Windows-1252 is read
    /// too, with a warning.
    pub fn new(name: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        let (name, size) = (name.into(), bytes.as_ref().len());
        let mut text = decode(&name, bytes.as_ref());
        // A saved listing can be large, so no more than two copies are held at once.
        drop(bytes);
        for line_end in ["\r\r\n", "\r\n", "\r"] {
            if text.contains('\r') {
                text = text.replace(line_end, "\n");
            }
        }
        Self { name, text, size }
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

    /// The line on which `part` begins, which must be a slice of the text.
    pub fn line_of(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    /// The number of bytes that it was read from.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Refuses a file that was read before its kind, and so its limit, was known.
    pub fn check_size(&self, limit: usize) -> Result<(), Diagnostic> {
        check_size(&self.name, self.size, limit)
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
    check_size(name, bytes.len(), limit)?;
    Ok(bytes)
}

fn check_size(name: &str, size: usize, limit: usize) -> Result<(), Diagnostic> {
    if size > limit {
        let problem = format!("the file is larger than the limit of {} MiB", limit.div_ceil(MIB));
        return Err(Diagnostic::new(name, problem, "check that this is the file you meant"));
    }
    Ok(())
}

fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    let fix = match error.kind() {
        ErrorKind::PermissionDenied => "let the user that runs Mooring read it",
        ErrorKind::IsADirectory => "name a file in that directory",
        _ => "check the path and, in a pod, the volume mount",
    };
    Diagnostic::new(name, format!("cannot read the file: {error}"), fix)
}

fn decode(name: &str, bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + DETECTION_SAMPLE)];
    detector.feed(sample, sample.len() == bytes.len());
    // A config has too few accents to guess from. A Western domain tips the guess to Windows-1252.
    let (text, encoding, is_damaged) = detector.guess(Some(b"uk"), Utf8Detection::Allow).decode(bytes);
    if is_damaged || ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding) {
        let problem = format!(
            "the file is not valid Unicode and was read as {}, so accents and the like may be wrong, in passwords too",
            encoding.name()
        );
        tracing::warn!("{}", Diagnostic::new(name, problem, "save it as UTF-8"));
    }
    text.trim_start_matches('\u{feff}').to_owned()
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
            b"caf\xe9: \x93x\x94\rb: 2\r".to_vec(),
        ];
        for form in forms {
            assert_eq!(Source::new("f", form).text(), "café: “x”\nb: 2\n");
        }
    }

    #[test]
    fn a_few_accents_in_windows_1252_are_not_taken_for_another_encoding() {
        for word in
            ["é", "Müller", "größe", "señal", "Åre", "sø", "ça", "pa§§wört", "£5", "€", "a–b", "ÄÖÜ", "þorn", "ñ1"]
        {
            let text = format!("[Global]\npassword = {word}\n");
            assert_eq!(Source::new("f", encoding_rs::WINDOWS_1252.encode(&text).0).text(), text);
        }
    }

    #[test]
    fn an_accent_far_into_a_large_file_is_read_and_so_is_one_that_the_sample_cuts() {
        let padding = " ".repeat(2 * DETECTION_SAMPLE);
        assert!(Source::new("f", [padding.as_bytes(), b"caf\xe9\n"].concat()).text().ends_with("café\n"));
        let accents = "€".repeat(DETECTION_SAMPLE);
        assert!(Source::new("f", &accents).text() == accents);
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
