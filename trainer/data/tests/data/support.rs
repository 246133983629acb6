//! Writing corpora, and reading rows back as text.

use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use sgtula_data::{Corpus, Error, IGNORED, Rows, Sources};
use sgtula_tokenizer::Tokenizer;
use tempfile::TempDir;

pub const BOS: i32 = 255;

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    /// An empty document becomes a null.
    pub fn write_parquet(&self, name: &str, groups: &[&[String]], settings: WriterProperties) {
        let schema = parse_message_type("message m { optional binary text (STRING); }").unwrap();
        let file = File::create(self.path(name)).unwrap();
        let mut writer =
            SerializedFileWriter::new(file, schema.into(), Arc::new(settings)).unwrap();
        for documents in groups {
            let levels: Vec<i16> = documents.iter().map(|text| (!text.is_empty()).into()).collect();
            let present = documents.iter().filter(|text| !text.is_empty());
            let values: Vec<ByteArray> = present.map(|text| text.as_str().into()).collect();
            let mut group = writer.next_row_group().unwrap();
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None).unwrap();
            column.close().unwrap();
            group.close().unwrap();
        }
        writer.close().unwrap();
    }

    pub fn sources(&self, training: &[&str], validation: &[&str]) -> Sources {
        let paths = |names: &[&str]| names.iter().map(|name| self.path(name)).collect();
        Sources { training: paths(training), validation: paths(validation), text_field: None }
    }

    pub fn try_open(&self, training: &[&str], validation: &[&str]) -> Result<Corpus, Error> {
        Corpus::open(&self.sources(training, validation), Tokenizer::bytes())
    }

    pub fn open(&self, name: &str) -> Corpus {
        self.try_open(&[name], &[]).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, name: &str, words: &[&str]) {
        assert_mentions(self.try_open(&[name], &[]).unwrap_err(), words);
    }
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, words: &[&str]) {
    let message = message.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

pub fn in_memory(text: &str) -> Corpus {
    Corpus::from_text(text, Tokenizer::bytes()).unwrap()
}

/// Lines of ten bytes that hold their own numbers.
pub fn numbered(lines: Range<usize>) -> String {
    lines.map(|line| format!("{line:07} .\n")).collect()
}

/// Distinct documents of 3 to about `longest` bytes.
pub fn documents(numbers: Range<usize>, longest: usize) -> Vec<String> {
    let body = |number: usize| "word ".repeat(number * 7919 % (longest / 5));
    numbers.map(|number| format!("<{number}{}>", body(number))).collect()
}

pub fn json_lines(documents: &[String]) -> String {
    documents
        .iter()
        .map(|text| format!("{}\n", serde_json::json!({"id": 1, "text": text})))
        .collect()
}

/// An llm.c shard with tokens of two or four bytes.
pub fn token_shard(tokens: impl IntoIterator<Item = impl Into<u32>>, width: usize) -> Vec<u8> {
    let body =
        tokens.into_iter().flat_map(|token| token.into().to_le_bytes().into_iter().take(width));
    let body: Vec<u8> = body.collect();
    let (magic, version) = if width == 2 { (20240520, 1) } else { (20240801, 7) };
    let mut shard = [magic, version, (body.len() / width) as u32].map(u32::to_le_bytes).concat();
    shard.resize(1024, 0);
    [shard, body].concat()
}

pub fn training_rows(corpus: &Corpus, context: usize, seed: u64, count: usize) -> Rows {
    let mut rows = Rows::default();
    corpus.training(context, seed, None).unwrap().fill(count, &mut rows).unwrap();
    rows
}

/// The rows of the first epochs, each with its last target.
pub fn epochs(corpus: &Corpus, context: usize, count: usize) -> Vec<Vec<Vec<i32>>> {
    let (mut training, mut row) = (corpus.training(context, 1, None).unwrap(), Rows::default());
    let mut epochs = vec![Vec::new(); count];
    loop {
        training.fill(1, &mut row).unwrap();
        assert_eq!((&row.inputs[1..], row.targets.len()), (&row.targets[..context - 1], context));
        let Some(epoch) = epochs.get_mut(training.epoch() as usize) else { return epochs };
        epoch.push([&row.inputs[..1], &row.targets].concat());
    }
}

/// All the rows, taken `batch` at a time, and whether they were the whole.
pub fn validation_rows(corpus: &Corpus, context: usize, most: u64, batch: usize) -> (Rows, bool) {
    let mut validation = corpus.validation(context, most).unwrap();
    let (mut all, mut rows) = (Rows::default(), Rows::default());
    while validation.fill(batch, &mut rows).unwrap() > 0 {
        all.inputs.extend(&rows.inputs);
        all.targets.extend(&rows.targets);
    }
    (all, validation.is_whole())
}

pub fn digest(rows: &Rows) -> u32 {
    rows.targets.iter().fold(0, |sum, &token| sum.wrapping_mul(31) ^ token as u32)
}

/// Leaves out BOS and padding.
pub fn text_of(tokens: &[i32]) -> String {
    let bytes = tokens.iter().filter(|&&token| token != BOS && token != IGNORED);
    String::from_utf8_lossy(&bytes.map(|&token| token as u8).collect::<Vec<_>>()).into()
}

/// What validation predicts, at a context longer than the tests' documents.
pub fn held_out(corpus: &Corpus) -> String {
    text_of(&validation_rows(corpus, 500, u64::MAX, 64).0.targets)
}

pub fn trained_on(corpus: &Corpus) -> Vec<String> {
    sorted(corpus.documents().map(Result::unwrap))
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

#[track_caller]
pub fn assert_same_rows(first: &Corpus, second: &Corpus) {
    assert_eq!(first.fingerprint().difference(&second.fingerprint()), None);
    assert!(epochs(first, 64, 1) == epochs(second, 64, 1));
    assert!(held_out(first) == held_out(second));
}
