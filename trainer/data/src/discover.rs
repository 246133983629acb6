//! Finding the data files among the paths that were given.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Error, Fault, Place};
use crate::formats::{Format, Kind, extension};
use crate::storage::Storage;

/// What a run writes. It may lie in the data's folder, and must not join the data on resuming.
const RUN_OUTPUTS: [&str; 3] = ["metrics.jsonl", "report.html", "tokenizer.json"];
const STRAY_EXTENSIONS: [&str; 8] =
    ["tmp", "part", "partial", "incomplete", "crdownload", "lock", "bak", "safetensors"];

/// A file that is meant as data.
pub(crate) struct Found {
    pub path: PathBuf,
    pub storage: Storage,
    pub format: Format,
    /// Whether it was given itself, rather than its folder.
    pub is_named: bool,
}

struct Candidate {
    path: PathBuf,
    storage: Storage,
    kind: Kind,
}

impl Candidate {
    fn open(path: &Path, text_field: &str) -> Result<Self, Error> {
        let open = || -> Result<Self, Fault> {
            let storage = Storage::open(path)?;
            let kind = Kind::of(path, &storage.reader()?, text_field)?;
            Ok(Self { path: path.into(), storage, kind })
        };
        open().map_err(|fault| fault.in_file(path))
    }

    fn accept(self, is_named: bool) -> Result<Found, Error> {
        let Self { path, storage, kind } = self;
        let format = kind.format(&path).map_err(|fault| fault.in_file(&path))?;
        if format.is_shard() && matches!(storage, Storage::Private(_)) {
            let problem = "a shard cannot come through a pipe; give its file";
            return Err(Fault::at(Place::File, problem).in_file(&path));
        }
        Ok(Found { path, storage, format, is_named })
    }
}

/// The files in the order given, with those of each folder sorted by name. Adds the files that a
/// user might have expected among them to `skipped`.
pub(crate) fn discover(
    paths: &[PathBuf],
    text_field: &str,
    skipped: &mut Vec<PathBuf>,
) -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(Candidate::open(path, text_field)?.accept(true)?);
            continue;
        }
        let (data, others) = choose(walk(path, text_field)?);
        if data.is_empty() {
            let example = others.first().map_or(String::new(), |other| {
                format!(
                    ", only files such as {}, which are read only if named",
                    other.path.display()
                )
            });
            let problem = format!("the folder has no text, JSON Lines or shards{example}");
            return Err(Fault::at(Place::File, problem).in_file(path));
        }
        refuse_if_outweighed(&data, &others, path)?;
        for candidate in data {
            found.push(candidate.accept(false)?);
        }
        skipped.extend(others.into_iter().map(|other| other.path));
    }
    Ok(found)
}

/// A folder whose real data cannot be read must not pass for its README and scripts.
fn refuse_if_outweighed(
    data: &[Candidate],
    others: &[Candidate],
    folder: &Path,
) -> Result<(), Error> {
    let length = |file: &Candidate| file.storage.length();
    let unread = others
        .iter()
        .filter(|file| matches!(file.kind, Kind::Archive(_)) || extension(&file.path) == "bin");
    let has_records = data.iter().any(|file| file.kind != Kind::Data(Format::Text));
    match unread.clone().max_by_key(|file| length(file)) {
        Some(largest)
            if !has_records && unread.map(length).sum::<u64>() > data.iter().map(length).sum() =>
        {
            let problem = format!(
                "most of the folder is in files such as {}, which are packed or not llm.c shards; \
                 unpack them, or name the files to train on",
                largest.path.display()
            );
            Err(Fault::at(Place::File, problem).in_file(folder))
        }
        _ => Ok(()),
    }
}

fn walk(folder: &Path, text_field: &str) -> Result<Vec<Candidate>, Error> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut candidates = Vec::new();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && !is_stray(entry.path()) => {
                candidates.push(Candidate::open(entry.path(), text_field)?);
            }
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            // Editors mark open files with hidden links to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder).into();
                let cause = error.into_io_error().unwrap_or(io::ErrorKind::Other.into());
                return Err(Error::Read { path, cause });
            }
        }
    }
    Ok(candidates)
}

/// Parts a folder's data from what only lies beside it.
fn choose(candidates: Vec<Candidate>) -> (Vec<Candidate>, Vec<Candidate>) {
    let has = |format| candidates.iter().any(|file| file.kind == Kind::Data(format));
    let [has_parquet, has_tokens, has_records] =
        [Format::Parquet, Format::Tokens, Format::JsonLines].map(has);
    candidates.into_iter().partition(|Candidate { path, kind, .. }| {
        match (kind, extension(path).as_str()) {
            // A damaged shard has to be reported, not passed over.
            (Kind::Data(Format::Parquet | Format::Tokens), _) | (_, "parquet") => true,
            (Kind::LfsPointer, "bin") => true,
            (_, "bin") => has_tokens,
            // A run's settings and its log change while it goes on, which would stop it.
            (_, "toml" | "log" | "out") => false,
            _ if has_parquet || has_tokens => false,
            (Kind::Data(Format::Text), "json") => false,
            (Kind::Data(Format::Text), _) => !(has_records && is_notice(path)),
            (Kind::Data(_), _) | (_, "txt" | "md" | "jsonl" | "ndjson") => true,
            _ => false,
        }
    })
}

pub(crate) fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_hidden(path: &Path) -> bool {
    let name = lower_case_name(path);
    name.starts_with('.') || ["__macosx", "desktop.ini", "thumbs.db"].contains(&name.as_str())
}

fn is_stray(path: &Path) -> bool {
    let name = lower_case_name(path);
    name.ends_with('~')
        || RUN_OUTPUTS.contains(&name.as_str())
        || STRAY_EXTENSIONS.contains(&extension(path).as_str())
}

fn is_notice(path: &Path) -> bool {
    let name = lower_case_name(path);
    ["readme", "license", "licence"].iter().any(|notice| name.starts_with(notice))
}
