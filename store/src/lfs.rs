//! The stub that Git leaves in place of a large file that was not fetched.

/// What to say of a file for which [`is_lfs_pointer`] holds.
pub const LFS_POINTER: &str = "it is a Git LFS pointer; fetch the file itself with `git lfs pull`";

/// Whether a file that starts with `head` is such a stub. It takes 32 bytes to tell.
pub fn is_lfs_pointer(head: &[u8]) -> bool {
    head.starts_with(b"version https://git-lfs.")
}
