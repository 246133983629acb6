//! Where a file that the user has named is to go.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The file that `path` leads to, for a [`Replacement`](crate::Replacement), which would otherwise
/// take the place of a link, a pipe or a device. Only an ordinary, writable file may be replaced.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    let ends_in_its_name = path
        .file_name()
        .is_some_and(|name| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()));
    match path.metadata() {
        Ok(found) if found.permissions().readonly() => Err(ErrorKind::PermissionDenied.into()),
        Ok(found) if found.is_file() => path.canonicalize(),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if ends_in_its_name && !path.is_symlink() => Ok(path.into()),
        _ => Err(io::Error::other("it is not the name of an ordinary file")),
    }
}
