//! The `--node-ip` inside one variable of a systemd environment file. Every other byte stays as it is.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mooring_core::parse_pin;
use mooring_input::{Diagnostic, MIB, read_limited};

const SIZE_LIMIT: usize = MIB;
/// Kubelet reads both alike.
const FLAGS: [&[u8]; 2] = [b"--node-ip", b"--node_ip"];
const BOM: &[u8] = b"\xef\xbb\xbf";

pub(super) struct EnvFile<'a> {
    path: &'a Path,
    variable: &'a str,
    bytes: Vec<u8>,
    /// The value of the variable's last assignment, which is the one that counts.
    value: Option<Range<usize>>,
}

impl<'a> EnvFile<'a> {
    /// A file that does not exist is an empty one.
    pub fn read(path: &'a Path, variable: &'a str) -> Result<Self, Diagnostic> {
        let bytes = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Ok(metadata) if !metadata.is_file() => {
                let fix = "name a file, or leave out --env-file and read standard output";
                return Err(Diagnostic::new(path.display().to_string(), "it is not a regular file", fix));
            }
            _ => read_limited(path, SIZE_LIMIT)?,
        };
        Self::parse(path, variable, bytes)
    }

    fn parse(path: &'a Path, variable: &'a str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        let mut file = Self { path, variable, bytes, value: None };
        let bytes = &file.bytes;
        if let Some(at) = bytes.iter().position(|&byte| byte == 0) {
            return Err(file.error(at, "it has NUL bytes, which systemd does not read", "save it as UTF-8"));
        }
        let mut start = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        while start < bytes.len() {
            let line = bytes[start..].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
            let is_comment = matches!(line.trim_ascii_start().first(), Some(b'#' | b';'));
            let Some(equals) = line.iter().position(|&byte| byte == b'=').filter(|_| !is_comment) else {
                start += line.len() + 1;
                continue;
            };
            let from = start + equals + 1 + count(&line[equals + 1..], |byte| b" \t".contains(&byte));
            let Some(length) = value_length(&bytes[from..]) else {
                return Err(file.error(start, "a quote is never closed", "close it"));
            };
            let name = line[..equals].trim_ascii();
            let assignment = String::from_utf8_lossy(&bytes[start..from + length]);
            let is_ours = String::from_utf8_lossy(name).trim() == variable;
            if is_ours && let Some(space) = assignment.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
                let problem = format!("it has the space U+{:04X}, which systemd takes for a letter", u32::from(space));
                return Err(file.error(start, &problem, "type a plain space in its place"));
            }
            if name == variable.as_bytes() {
                file.value = Some(from..from + bytes[from..from + length].trim_ascii_end().len());
            } else if name.strip_prefix(b"export ").is_some_and(|name| name.trim_ascii() == variable.as_bytes()) {
                return Err(file.error(start, "systemd skips a line that starts with export", "remove that word"));
            }
            start = from + length + 1;
        }
        Ok(file)
    }

    /// The earlier choice, which is empty if there is none.
    pub fn node_ips(&self) -> Result<Vec<IpAddr>, Diagnostic> {
        let Some(range) = self.flag_values().pop().filter(|range| !range.is_empty()) else { return Ok(Vec::new()) };
        parse_pin(&String::from_utf8_lossy(&self.bytes[range.clone()])).map_err(|refusal| {
            self.error(range.start, &refusal.problem(), "correct it, or run once with --fresh to replace it")
        })
    }

    /// Writes nothing if the file says so already.
    pub fn save(&self, node_ip: &str) -> Result<(), Diagnostic> {
        let bytes = self.with(node_ip);
        if bytes == self.bytes {
            return Ok(());
        }
        replace(self.path, &bytes).map_err(|error| {
            let fix = "run as a user who owns it and may write to its directory, and check that the disk has room";
            Diagnostic::new(self.path.display().to_string(), format!("cannot write the file: {error}"), fix)
        })
    }

    fn with(&self, node_ip: &str) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        let flag = format!("--node-ip={node_ip}");
        match (self.value.clone(), self.flag_values().pop()) {
            (_, Some(old)) => {
                let joint: &[u8] = if FLAGS.iter().any(|flag| bytes[..old.start].ends_with(flag)) { b"=" } else { b"" };
                bytes.splice(old, [joint, node_ip.as_bytes()].concat());
            }
            (Some(value), None) => {
                let (old, flag) = (&self.bytes[value.clone()], flag.as_bytes());
                let new = match old {
                    [] | b"\"\"" | b"''" => [b"\"", flag, b"\""].concat(),
                    [quote @ (b'"' | b'\''), rest @ ..] => [&[*quote], flag, b" ", rest].concat(),
                    _ if old.iter().any(|byte| b"\"'\\".contains(byte)) => [flag, b" ", old].concat(),
                    _ => [b"\"", flag, b" ", old, b"\""].concat(),
                };
                bytes.splice(value, new);
            }
            (None, None) => {
                let newline = if bytes.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
                if bytes.last().is_some_and(|byte| !b"\r\n".contains(byte)) {
                    bytes.extend(newline.bytes());
                }
                // A last line that ends in a backslash would swallow the next.
                if bytes.trim_ascii_end().ends_with(b"\\") {
                    bytes.extend(newline.bytes());
                }
                bytes.extend(format!("{}=\"{flag}\"{newline}", self.variable).bytes());
            }
        }
        // systemd would take a byte order mark for part of the variable's name.
        match bytes.strip_prefix(BOM) {
            Some(rest) if rest.starts_with(self.variable.as_bytes()) => rest.to_vec(),
            _ => bytes,
        }
    }

    /// Where the value of each `--node-ip=VALUE` and `--node-ip VALUE` lies.
    fn flag_values(&self) -> Vec<Range<usize>> {
        let Some(value) = self.value.clone() else { return Vec::new() };
        let bytes = &self.bytes[..value.end];
        let is_gap = |byte: u8| byte.is_ascii_whitespace() || b"\"'\\".contains(&byte);
        let starts_flag = |&at: &usize| {
            FLAGS.iter().any(|flag| bytes[at..].starts_with(flag)) && (at == value.start || is_gap(bytes[at - 1]))
        };
        let value_after = |at: usize| {
            let end = at + FLAGS[0].len();
            let (bare, from) = match bytes.get(end) {
                Some(b'=') => (end + 1, end + 1 + count(&bytes[end + 1..], |byte| b"\"'\\".contains(&byte))),
                Some(&byte) if !is_gap(byte) => return None,
                _ => (end, end + count(&bytes[end..], is_gap)),
            };
            let length = count(&bytes[from..], |byte| !is_gap(byte));
            Some(if length == 0 || bytes[from] == b'-' { bare..bare } else { from..from + length })
        };
        value.clone().filter(starts_flag).filter_map(value_after).collect()
    }

    fn error(&self, at: usize, problem: &str, fix: &str) -> Diagnostic {
        let line = 1 + self.bytes[..at].iter().filter(|&&byte| byte == b'\n').count();
        Diagnostic::new(self.path.display().to_string(), problem, fix).at_line(line)
    }
}

fn count(bytes: &[u8], fits: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| fits(byte)).count()
}

/// A value runs to the end of the line, or on past it inside quotes or after a backslash. As for systemd, a quote
/// after unquoted text is an ordinary character.
fn value_length(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut quote, mut bare) = (0, None, false);
    while let Some(&byte) = bytes.get(at) {
        match (quote, byte) {
            (None | Some(b'"'), b'\\') => {
                bare |= quote.is_none();
                at += 1;
            }
            (Some(open), _) if byte == open => quote = None,
            (None, b'\r' | b'\n') => return Some(at),
            (None, b'"' | b'\'') if !bare => quote = Some(byte),
            (Some(_), _) | (None, b' ' | b'\t') => {}
            (None, _) => bare = true,
        }
        at += 1;
    }
    quote.is_none().then_some(bytes.len())
}

/// A reader sees the old file or the new one, even after a power cut. Mode, owner and a symbolic link stay.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = follow_links(std::path::absolute(path)?);
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(directory)?;
    let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let draft = directory.join(format!(".mooring-{}-{nanos}", std::process::id()));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let mut finish = || {
        let (old, new) = (fs::metadata(&path).ok(), file.metadata()?);
        if let Some(old) = old.as_ref().filter(|old| (old.uid(), old.gid()) != (new.uid(), new.gid())) {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
        file.set_permissions(old.map_or(Permissions::from_mode(0o644), |old| old.permissions()))?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    finish().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    File::open(directory)?.sync_all()
}

/// Unlike `canonicalize`, this follows a link whose target does not exist yet.
fn follow_links(mut path: PathBuf) -> PathBuf {
    const KERNEL_LIMIT: usize = 40;
    for _ in 0..KERNEL_LIMIT {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<EnvFile<'static>, Diagnostic> {
        EnvFile::parse(Path::new("kubelet"), "ARGS", text.into())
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

    #[test]
    fn saving_keeps_the_mode_and_the_link_and_leaves_no_draft() {
        let dir = tempfile::tempdir().unwrap();
        let (real, link) = (dir.path().join("real"), dir.path().join("link"));
        fs::write(&real, b"A=caf\xe9\n").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("real", &link).unwrap();
        let save = || {
            EnvFile::read(&link, "ARGS").unwrap().save("10.0.0.5").unwrap();
            fs::metadata(&real).unwrap()
        };

        let (original, first, second) = (fs::metadata(&real).unwrap(), save(), save());
        assert_eq!(fs::read(&real).unwrap(), b"A=caf\xe9\nARGS=\"--node-ip=10.0.0.5\"\n");
        assert_ne!(first.ino(), original.ino(), "replaced in one step");
        assert_eq!((second.ino(), second.modified().unwrap()), (first.ino(), first.modified().unwrap()));
        assert_eq!(first.mode() & 0o777, 0o640);
        assert!(link.is_symlink());
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_directory_or_an_oversized_file_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let large = dir.path().join("large");
        fs::write(&large, vec![b'#'; SIZE_LIMIT + 1]).unwrap();
        for (path, problem) in [(dir.path(), "not a regular file"), (&large, "limit of 1 MiB")] {
            assert!(EnvFile::read(path, "ARGS").err().unwrap().to_string().contains(problem));
        }
    }
}
