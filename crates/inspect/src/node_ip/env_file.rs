//! The `--node-ip` inside one variable of a systemd environment file. Every other byte stays as it is.

use std::net::IpAddr;
use std::ops::Range;

use mooring_core::parse_pin;
use mooring_input::Diagnostic;

/// Kubelet reads both alike.
const FLAGS: [&[u8]; 2] = [b"--node-ip", b"--node_ip"];
const BOM: &[u8] = b"\xef\xbb\xbf";

pub struct EnvFile<'a> {
    /// What errors call the file.
    name: String,
    variable: &'a str,
    bytes: Vec<u8>,
    /// The value of the variable's last assignment, which is the one that counts.
    value: Option<Range<usize>>,
}

impl<'a> EnvFile<'a> {
    /// A file that systemd would misread is an error.
    pub fn parse(name: String, variable: &'a str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        let mut file = Self { name, variable, bytes, value: None };
        if let Some(at) = file.bytes.iter().position(|&byte| byte == 0) {
            return Err(file.error(at, "it has NUL bytes, which systemd does not read", "save it as UTF-8"));
        }
        file.value = file.find_last_value()?;
        Ok(file)
    }

    fn find_last_value(&self) -> Result<Option<Range<usize>>, Diagnostic> {
        let bytes = &self.bytes;
        let mut last_value = None;
        let mut start = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        while start < bytes.len() {
            let line = bytes[start..].split(is_line_break).next().unwrap_or_default();
            let is_comment = matches!(line.trim_ascii_start().first(), Some(b'#' | b';'));
            let Some(equals) = line.iter().position(|&byte| byte == b'=').filter(|_| !is_comment) else {
                start += line.len() + 1;
                continue;
            };
            let name = line[..equals].trim_ascii();
            let value_start = start + equals + 1 + count_while(&line[equals + 1..], is_blank);
            let Some(length) = value_length(&bytes[value_start..]) else {
                return Err(self.error(start, "a quote is never closed", "close it"));
            };
            let end = value_start + length;
            self.check_assignment(name, start..end)?;
            if name == self.variable.as_bytes() {
                last_value = Some(value_start..value_start + bytes[value_start..end].trim_ascii_end().len());
            }
            start = end + 1;
        }
        Ok(last_value)
    }

    /// Refuses an assignment that looks like our variable's to a person, but not to systemd.
    fn check_assignment(&self, name: &[u8], assignment: Range<usize>) -> Result<(), Diagnostic> {
        let start = assignment.start;
        let looks_like_ours = String::from_utf8_lossy(name).trim() == self.variable;
        let text = String::from_utf8_lossy(&self.bytes[assignment]);
        if looks_like_ours && let Some(space) = text.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
            let problem = format!("it has the space U+{:04X}, which systemd takes for a letter", u32::from(space));
            return Err(self.error(start, &problem, "type a plain space in its place"));
        }
        if name.strip_prefix(b"export ").is_some_and(|name| name.trim_ascii() == self.variable.as_bytes()) {
            return Err(self.error(start, "systemd skips a line that starts with export", "remove that word"));
        }
        Ok(())
    }

    /// The earlier choice, which is empty if there is none.
    pub fn node_ips(&self) -> Result<Vec<IpAddr>, Diagnostic> {
        let Some(range) = self.last_flag_value().filter(|range| !range.is_empty()) else { return Ok(Vec::new()) };
        parse_pin(&String::from_utf8_lossy(&self.bytes[range.clone()])).map_err(|refusal| {
            self.error(range.start, &refusal.problem(), "correct it, or run once with --fresh to replace it")
        })
    }

    /// The file's content with this `--node-ip`, or `None` if it says so already.
    pub fn updated(&self, node_ip: &str) -> Option<Vec<u8>> {
        Some(self.with(node_ip)).filter(|bytes| *bytes != self.bytes)
    }

    fn with(&self, node_ip: &str) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        let flag = format!("--node-ip={node_ip}");
        if let Some(old) = self.last_flag_value() {
            let flag_is_bare = FLAGS.iter().any(|flag| bytes[..old.start].ends_with(flag));
            let new = if flag_is_bare { format!("={node_ip}") } else { node_ip.to_owned() };
            bytes.splice(old, new.into_bytes());
        } else if let Some(value) = self.value.clone() {
            let new = prepend_flag(flag.as_bytes(), &bytes[value.clone()]);
            bytes.splice(value, new);
        } else {
            append_line(&mut bytes, &format!("{}=\"{flag}\"", self.variable));
        }
        // systemd would take a byte order mark for part of the variable's name.
        match bytes.strip_prefix(BOM) {
            Some(rest) if rest.starts_with(self.variable.as_bytes()) => rest.to_vec(),
            _ => bytes,
        }
    }

    /// Where the value of the last `--node-ip=VALUE` or `--node-ip VALUE` lies. Kubelet takes the last.
    fn last_flag_value(&self) -> Option<Range<usize>> {
        let value = self.value.clone()?;
        let bytes = &self.bytes[..value.end];
        let starts_word = |&at: &usize| at == value.start || is_gap(bytes[at - 1]);
        value.clone().rev().filter(starts_word).find_map(|at| flag_value_at(bytes, at))
    }

    fn error(&self, at: usize, problem: &str, fix: &str) -> Diagnostic {
        let line = 1 + self.bytes[..at].iter().filter(|&&byte| byte == b'\n').count();
        Diagnostic::new(self.name.clone(), problem, fix).at_line(line)
    }
}

/// If the flag starts at `at`: where its value lies, or the empty range where a missing one belongs.
fn flag_value_at(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let flag = FLAGS.iter().find(|flag| bytes[at..].starts_with(flag))?;
    let flag_end = at + flag.len();
    let (insert_at, skipped) = match bytes.get(flag_end) {
        Some(b'=') => (flag_end + 1, count_while(&bytes[flag_end + 1..], is_quoting)),
        // It is a longer flag, such as `--node-ips`.
        Some(&byte) if !is_gap(byte) => return None,
        _ => (flag_end, count_while(&bytes[flag_end..], is_gap)),
    };
    let start = insert_at + skipped;
    let length = count_while(&bytes[start..], |byte| !is_gap(byte));
    // After a space, a dash begins the next flag. After `=` it is part of the value.
    let has_value = length > 0 && (bytes[start] != b'-' || insert_at > flag_end);
    Some(if has_value { start..start + length } else { insert_at..insert_at })
}

/// Puts the flag before the other arguments of a value: inside its quotes, or inside new ones where that is safe.
fn prepend_flag(flag: &[u8], value: &[u8]) -> Vec<u8> {
    match value {
        [] | b"\"\"" | b"''" => [b"\"", flag, b"\""].concat(),
        [quote @ (b'"' | b'\''), rest @ ..] => [&[*quote], flag, b" ", rest].concat(),
        _ if value.iter().copied().any(is_quoting) => [flag, b" ", value].concat(),
        _ => [b"\"", flag, b" ", value, b"\""].concat(),
    }
}

fn append_line(bytes: &mut Vec<u8>, line: &str) {
    let newline = if bytes.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    if bytes.last().is_some_and(|byte| !is_line_break(byte)) {
        bytes.extend(newline.bytes());
    }
    // A last line that ends in a backslash would swallow the next.
    if bytes.trim_ascii_end().ends_with(b"\\") {
        bytes.extend(newline.bytes());
    }
    bytes.extend(line.bytes().chain(newline.bytes()));
}

#[derive(Clone, Copy)]
enum Quoting {
    /// Before any unquoted text, a quote opens a quoted part.
    MayOpen,
    /// Inside quotes of this kind.
    Inside(u8),
    /// After unquoted text, systemd takes a quote for an ordinary character.
    Over,
}

/// A value runs to the end of the line, or on past it inside quotes or after a backslash. `None` if a quote stays open.
fn value_length(bytes: &[u8]) -> Option<usize> {
    let mut quoting = Quoting::MayOpen;
    let mut rest = bytes.iter().copied().enumerate();
    while let Some((at, byte)) = rest.next() {
        match (quoting, byte) {
            (Quoting::Inside(b'"'), b'\\') => {
                rest.next();
            }
            (Quoting::Inside(open), _) if byte == open => quoting = Quoting::MayOpen,
            (Quoting::Inside(_), _) => {}
            (_, b'\r' | b'\n') => return Some(at),
            (_, b'\\') => {
                quoting = Quoting::Over;
                rest.next();
            }
            (Quoting::MayOpen, b'"' | b'\'') => quoting = Quoting::Inside(byte),
            _ if is_blank(byte) => {}
            _ => quoting = Quoting::Over,
        }
    }
    match quoting {
        Quoting::Inside(_) => None,
        Quoting::MayOpen | Quoting::Over => Some(bytes.len()),
    }
}

fn count_while(bytes: &[u8], fits: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| fits(byte)).count()
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_quoting(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'\\')
}

/// Whether a byte separates a flag or a value from what is beside it.
fn is_gap(byte: u8) -> bool {
    byte.is_ascii_whitespace() || is_quoting(byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<EnvFile<'static>, Diagnostic> {
        EnvFile::parse("kubelet".to_owned(), "ARGS", text.into())
    }

    #[test]
    fn only_the_flag_changes() {
        for (before, after) in [
            ("", "ARGS=\"--node-ip=IP\"\n"),
            ("# ARGS=it's\r\nA=1", "# ARGS=it's\r\nA=1\r\nARGS=\"--node-ip=IP\"\r\n"),
            ("A=1\\", "A=1\\\n\nARGS=\"--node-ip=IP\"\n"),
            ("A='x\nARGS=y'\n", "A='x\nARGS=y'\nARGS=\"--node-ip=IP\"\n"),
            ("ARGS=\nB=2\n", "ARGS=\"--node-ip=IP\"\nB=2\n"),
            ("ARGS=--v=2 \n", "ARGS=\"--node-ip=IP --v=2\" \n"),
            ("ARGS = '--node-ips=x'\n", "ARGS = '--node-ip=IP --node-ips=x'\n"),
            ("ARGS=--a=\"b\"\n", "ARGS=--node-ip=IP --a=\"b\"\n"),
            ("ARGS=\"--v=2 \\\n  --node-ip 10.9.9.9 --x\"\n", "ARGS=\"--v=2 \\\n  --node-ip IP --x\"\n"),
            ("ARGS=--node-ip='10.9.9.9,fd00::9'\n", "ARGS=--node-ip='IP'\n"),
            ("ARGS=\"--node-ip=\"\n", "ARGS=\"--node-ip=IP\"\n"),
            ("ARGS=--node-ip --v=2\n", "ARGS=--node-ip=IP --v=2\n"),
            ("ARGS=--node-ip=--v=2 -x\n", "ARGS=--node-ip=IP -x\n"),
            ("ARGS=--node_ip=10.9.9.9\n", "ARGS=--node_ip=IP\n"),
            ("ARGS=a\nARGS=--node-ip=::\n", "ARGS=a\nARGS=--node-ip=IP\n"),
            ("\u{feff}ARGS=--node-ip=10.9.9.9\r\n", "ARGS=--node-ip=IP\r\n"),
        ] {
            let after = after.replace("IP", "10.0.0.5");
            assert_eq!(String::from_utf8(parse(before).unwrap().with("10.0.0.5")).unwrap(), after);
            let again = parse(&after).unwrap();
            assert_eq!(again.node_ips().unwrap(), ["10.0.0.5".parse::<IpAddr>().unwrap()], "{after}");
            assert_eq!(again.with("10.0.0.5"), after.as_bytes());
        }
    }

    #[test]
    fn a_file_that_systemd_would_misread_is_an_error_with_its_line() {
        for text in [
            "A=1\nB=\"open\n",
            "A=1\nexport ARGS=x\n",
            "A=1\nA\0",
            "A=1\nARGS=--node-ip=10.0.0\n",
            "A=\u{a0}\nARGS=--v=2\u{a0}--node-ip=10.0.0.5\n",
            "A=1\nARGS\u{a0}=--node-ip=10.0.0.5\n",
        ] {
            let error = parse(text).and_then(|file| file.node_ips()).unwrap_err();
            assert_eq!(error.line(), Some(2), "{error}");
        }
    }
}
