//! The settings that every AWS tool shares: `AWS_*` variables, `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mooring_cloud::Context;
use mooring_input::{Diagnostic, MIB, Source, parse_bool, unquote};

/// A value and where it was set. It has no `Debug`, as it may be a secret.
#[derive(Clone)]
pub(crate) struct Setting {
    pub text: String,
    origin: String,
    line: Option<usize>,
}

/// Keys are in lower case. One nested under another is `outer.inner`.
pub(crate) type Profile = BTreeMap<String, Setting>;

pub(crate) struct Settings<'a> {
    context: &'a Context,
    /// By kind (`profile`, `services`) and name.
    sections: BTreeMap<(String, String), Profile>,
    /// The name of the profile in use.
    pub active: String,
    /// A file that a variable names but that does not exist. It matters only if a profile is needed.
    missing_file: Option<Diagnostic>,
}

impl Setting {
    pub(crate) fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        let error = Diagnostic::new(&self.origin, problem, fix);
        match self.line {
            Some(line) => error.at_line(line),
            None => error,
        }
    }
}

impl<'a> Settings<'a> {
    pub(crate) fn read(context: &'a Context) -> Result<Self, Diagnostic> {
        let mut settings =
            Self { context, sections: BTreeMap::new(), active: "default".to_owned(), missing_file: None };
        for (variable, name) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
            let in_home = || Some(Path::new(context.var("HOME")?).join(".aws").join(name)).filter(|path| path.exists());
            let Some(path) = settings.var(variable).map(|named| PathBuf::from(named.text)).or_else(in_home) else {
                continue;
            };
            match context.files.read(&path, MIB) {
                Err(error) if !path.exists() => settings.missing_file = Some(error),
                source => settings.add(&source?)?,
            }
        }
        if let Some(name) = settings.var("AWS_PROFILE").or_else(|| settings.var("AWS_DEFAULT_PROFILE")) {
            if name.text != "default" {
                settings.profile_named_by(&name)?;
            }
            settings.active = name.text;
        }
        Ok(settings)
    }

    /// A variable, without the spaces or line end that a Secret often adds.
    pub(crate) fn var(&self, name: &str) -> Option<Setting> {
        let text = unquote(self.context.var(name)?);
        (!text.is_empty()).then(|| Setting { text: text.to_owned(), origin: name.to_owned(), line: None })
    }

    /// A key of the profile in use.
    pub(crate) fn key(&self, key: &str) -> Option<Setting> {
        self.section("profile", &self.active)?.get(key).cloned()
    }

    /// The variable `AWS_<KEY>`, else the profile's key.
    pub(crate) fn get(&self, key: &str) -> Option<Setting> {
        self.var(&format!("AWS_{}", key.to_ascii_uppercase())).or_else(|| self.key(key))
    }

    pub(crate) fn is_on(&self, key: &str) -> Result<bool, Diagnostic> {
        let parse = |setting: Setting| {
            parse_bool(&setting.text).ok_or_else(|| setting.error("the value is not valid", "write true or false"))
        };
        self.get(key).map_or(Ok(false), parse)
    }

    pub(crate) fn section(&self, kind: &str, name: &str) -> Option<&Profile> {
        self.sections.get(&(kind.to_owned(), name.to_owned()))
    }

    /// Passing over a file that was named could mean running as someone else.
    pub(crate) fn require_files(&self) -> Result<(), Diagnostic> {
        self.missing_file.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn profile_named_by(&self, name: &Setting) -> Result<&Profile, Diagnostic> {
        self.require_files()?;
        self.section("profile", &name.text).ok_or_else(|| {
            let fix = "add it, or set AWS_CONFIG_FILE or AWS_SHARED_CREDENTIALS_FILE to the file that has it";
            name.error(format!("there is no profile named {:?}", name.text), fix)
        })
    }

    fn add(&mut self, source: &Source) -> Result<(), Diagnostic> {
        let mut open: Option<&mut Profile> = None;
        // A key with no value, and its indent: deeper lines belong to it.
        let mut outer: Option<(String, usize)> = None;
        for (line, whole) in (1..).zip(source.text().lines()) {
            let text = without_comment(whole).trim();
            if text.is_empty() {
                continue;
            }
            let error = |problem, fix| source.error(problem, fix).at_line(line);
            if let Some(header) = text.strip_prefix('[') {
                let (header, _) = header.split_once(']').ok_or_else(|| error("the header has no ]", "write [NAME]"))?;
                (open, outer) = (Some(self.sections.entry(section_key(header.trim())).or_default()), None);
                continue;
            }
            let (key, value) = text
                .split_once(['=', ':'])
                .ok_or_else(|| error("this line is not a setting", "write key = value, or start a comment with #"))?;
            let profile =
                open.as_mut().ok_or_else(|| error("a key comes before any profile", "put [default] above it"))?;
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            let indent = whole.len() - whole.trim_start().len();
            outer = outer.filter(|(_, outer_indent)| indent > *outer_indent);
            let text = if key == "credential_process" { command(value, whole) } else { unquote(value) }.to_owned();
            if text.is_empty() {
                outer = outer.or(Some((key, indent)));
                continue;
            }
            let key = outer.as_ref().map_or_else(|| key.clone(), |(outer, _)| format!("{outer}.{key}"));
            profile.insert(key, Setting { text, origin: source.name().to_owned(), line: Some(line) });
        }
        Ok(())
    }
}

fn section_key(header: &str) -> (String, String) {
    match header.split_once(char::is_whitespace).map(|(kind, name)| (kind.to_ascii_lowercase(), unquote(name))) {
        Some((kind, name)) if matches!(&*kind, "profile" | "services" | "sso-session") => (kind, name.to_owned()),
        _ if header.eq_ignore_ascii_case("default") => ("profile".to_owned(), "default".to_owned()),
        _ => ("profile".to_owned(), header.to_owned()),
    }
}

/// A command keeps its quotes, which group its words, and a `#` or `;` between them starts no comment.
fn command<'a>(value: &'a str, whole_line: &'a str) -> &'a str {
    let uncut = whole_line.split_once(['=', ':']).filter(|_| shlex::split(value).is_none());
    uncut.map_or(value, |(_, value)| value.trim())
}

/// A comment starts a line or follows a space.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    &line[..line.match_indices(['#', ';']).map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{context, write};

    #[test]
    fn both_files_add_up_and_variables_win() {
        let dir = tempfile::tempdir().unwrap();
        let config = "\u{feff}[profile ops] # ours\r\nREGION = eu-west-1 ; Dublin\r\nca_bundle=a#b\r\n\
                      s3 =\r\n  region = x\r\naws_access_key_id = OLD\r\n";
        let context = context(&[
            ("AWS_CONFIG_FILE", &write(dir.path(), "config", config)),
            ("AWS_SHARED_CREDENTIALS_FILE", &write(dir.path(), "credentials", "[ops]\n  aws_access_key_id = \"NEW\"")),
            ("AWS_PROFILE", "ops\n"),
            ("AWS_CA_BUNDLE", "c"),
        ]);
        let settings = Settings::read(&context).unwrap();
        let keys = ["region", "s3.region", "aws_access_key_id", "ca_bundle"];
        assert_eq!(keys.map(|key| settings.key(key).unwrap().text), ["eu-west-1", "x", "NEW", "a#b"]);
        assert_eq!(settings.get("ca_bundle").unwrap().text, "c");
    }

    #[test]
    fn a_broken_line_is_placed_but_not_quoted() {
        let dir = tempfile::tempdir().unwrap();
        let path = write(dir.path(), "credentials", "[default]\naws_secret_access_key =\nhunter2\n");
        let error = Settings::read(&context(&[("AWS_SHARED_CREDENTIALS_FILE", &path)])).err().unwrap();
        assert!(error.line() == Some(3) && !error.to_string().contains("hunter2"), "{error}");
    }
}
