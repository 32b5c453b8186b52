//! Reads and writes the environment file that holds kubelet's `--node-ip`.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use mooring_input::{Diagnostic, MIB, read_limited};
use mooring_inspect::node_ip::EnvFile;

const SIZE_LIMIT: usize = MIB;

/// A file that does not exist is an empty one.
pub(super) fn read<'a>(path: &Path, variable: &'a str) -> Result<EnvFile<'a>, Diagnostic> {
    let name = path.display().to_string();
    let bytes = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Ok(metadata) if !metadata.is_file() => {
            let fix = "name a file, or leave out --env-file and read standard output";
            return Err(Diagnostic::new(name, "it is not a regular file", fix));
        }
        _ => read_limited(path, SIZE_LIMIT)?,
    };
    EnvFile::parse(name, variable, bytes)
}

/// Writes nothing if the file says so already. It reads the file anew, since someone may have edited other lines during
/// a wait.
pub(super) fn save(path: &Path, variable: &str, node_ip: &str) -> Result<(), Diagnostic> {
    let Some(bytes) = read(path, variable)?.updated(node_ip) else { return Ok(()) };
    replace(path, &bytes).map_err(|error| {
        let fix = "run as a user who owns it and may write to its directory, and check that the disk has room";
        Diagnostic::new(path.display().to_string(), format!("cannot write the file: {error}"), fix)
    })
}

/// A reader sees the old file or the new one, even after a power cut. Mode, owner and a symbolic link stay.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = follow_links(std::path::absolute(path)?);
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(directory)?;
    // Errors from a file that we open ourselves do not name the draft, which the user never sees.
    let create = |draft: &Path| File::options().write(true).create_new(true).mode(0o600).open(draft);
    let mut draft = tempfile::Builder::new().prefix(".mooring-").make_in(directory, create)?;
    let file = draft.as_file_mut();
    copy_owner_and_mode(&path, file)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    draft.persist(&path)?;
    File::open(directory)?.sync_all()
}

fn copy_owner_and_mode(from: &Path, to: &File) -> io::Result<()> {
    let Ok(old) = fs::metadata(from) else { return to.set_permissions(Permissions::from_mode(0o644)) };
    let new = to.metadata()?;
    if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
        fchown(to, Some(old.uid()), Some(old.gid()))?;
    }
    to.set_permissions(old.permissions())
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

    #[test]
    fn saving_keeps_the_mode_and_the_link_and_leaves_no_draft() {
        let dir = tempfile::tempdir().unwrap();
        let (real, link) = (dir.path().join("real"), dir.path().join("link"));
        fs::write(&real, b"A=caf\xe9\n").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("real", &link).unwrap();
        let save_and_stat = || {
            save(&link, "ARGS", "10.0.0.5").unwrap();
            fs::metadata(&real).unwrap()
        };

        let (original, first, second) = (fs::metadata(&real).unwrap(), save_and_stat(), save_and_stat());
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
            assert!(read(path, "ARGS").err().unwrap().to_string().contains(problem));
        }
    }
}
