//! Splits that the data's makers chose, and show in its names.

use std::path::Path;

use crate::discover::lower_case_name;
use crate::file::{DataFile, Files};
use crate::formats::{Format, extension};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Training,
    Validation,
    Test,
}

/// Takes the files named for validation, and those named for testing, out of `files`. Such a
/// word may be chance, so it counts only in a shard's name, or beside files named for training.
pub(crate) fn take_named(files: &mut Files) -> [Files; 2] {
    let has_training = files.iter().any(|file| role(file) == Some(Role::Training));
    let named = |file: &DataFile| {
        let counts =
            |&role: &Role| has_training || role == Role::Validation && file.format.is_shard();
        role(file).filter(counts).filter(|&role| role != Role::Training)
    };
    if files.iter().all(|file| named(file).is_some()) {
        return Default::default();
    }
    [Role::Validation, Role::Test]
        .map(|role| files.extract_if(.., |file| named(file) == Some(role)).collect())
}

/// From the last such word of the file's name, or else from its folder's whole name.
fn role(file: &DataFile) -> Option<Role> {
    // Source code has its `train.py`, `test_x.py` and `get_val.c`.
    if file.format == Format::Text && !["txt", "raw", "tokens"].contains(&&*extension(&file.path)) {
        return None;
    }
    let of_word = |word: &str| match word {
        "train" | "training" => Some(Role::Training),
        "val" | "valid" | "validation" => Some(Role::Validation),
        "test" => Some(Role::Test),
        _ => None,
    };
    let name = lower_case_name(&file.path);
    let folder = lower_case_name(file.path.parent().unwrap_or(Path::new("")));
    name.rsplit(|letter: char| !letter.is_alphabetic()).find_map(of_word).or(of_word(&folder))
}
