//! The forms that a bundle may take, and the faults that it may have.

use std::fs::File;
use std::io::Write;

use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::*;

fn zipped(files: &Files, prefix: &str) -> NamedTempFile {
    let mut writer = ZipWriter::new(NamedTempFile::new().unwrap());
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    writer.start_file(format!("__MACOSX/{prefix}._core.yaml"), options).unwrap();
    writer.write_all(b"\0\x05\x16\x07").unwrap();
    for (name, content) in files {
        writer.start_file(format!("{prefix}{name}"), options).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap()
}

fn edited(names: &[&str], edit: impl Fn(&str) -> String) -> Files {
    let mut files = sample();
    for &name in names {
        files.insert(name.into(), edit(str::from_utf8(&files[name]).unwrap()).into());
    }
    files
}

#[track_caller]
fn assert_refused(result: Result<Bundle, Error>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted, in place of {parts:?}") };
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error} lacks {parts:?}");
}

#[test]
fn folders_and_zip_files_give_one_result() {
    let expected = echo_scores(&open(&sample()).unwrap());
    for prefix in ["", "eval_bundle/"] {
        for path in [folder(&sample(), prefix).path(), zipped(&sample(), prefix).path()] {
            assert_eq!(echo_scores(&Bundle::open(path).unwrap()), expected);
        }
    }
}

#[test]
fn the_way_a_file_was_saved_does_not_matter() {
    let (all, expected) =
        ([MANIFEST, BASELINES, CHOICES, SCHEMAS, ENDINGS], echo_scores(&open(&sample()).unwrap()));
    for files in [
        edited(&all, |text| format!("\u{feff}{text}")),
        edited(&all, |text| text.replace('\n', "\r\n")),
        edited(&all, |text| text.replace('\n', "\r")),
        edited(&all, |text| format!("\n{}", text.replace('\n', "\n\n  \n"))),
        edited(&all, |text| text.trim_end().into()),
        edited(&[BASELINES], |text| text.replace(',', " , ").replace("Random b", "Random B")),
    ] {
        assert_eq!(echo_scores(&open(&files).unwrap()), expected);
    }
}

#[test]
fn the_delimiter_is_a_space_by_default() {
    let files = edited(&[MANIFEST], |text| text.replace("  continuation_delimiter: \"\"\n", ""));
    // "^longer b cc" is one byte more than this context, and the space ends every echo.
    let scores = score(echo(11, 256, 0.3), &open(&files).unwrap(), None).unwrap();
    assert_eq!((scores.tasks[1].cropped, scores.tasks[2].accuracy), (1, 0.0));
}

#[test]
fn faults_are_named_with_their_file_and_line() {
    let many = format!("[{}\"y\"]", "\"x\", ".repeat(256));
    for (name, from, to, place, cause) in [
        (CHOICES, "\"query\": \"Two?\",", "", "line 3", "missing field `query` at column"),
        (CHOICES, "\"gold\": 0", "\"gold\": 2", "line 5", "`gold` is 2"),
        (CHOICES, "\"gold\": 0", "\"gold\": -1", "line 5", "integer `-1`"),
        (CHOICES, "[\"x\", \"y\"]", "[]", "line 7", "among 0 options"),
        (CHOICES, "[\"x\", \"y\"]", &many, "line 7", "limit of 256"),
        (SCHEMAS, "longer", &"x".repeat(1 << 20), "line 1", "limit of 1 MiB"),
        (ENDINGS, "\"dd\"}", "\"dd", "line 5", "EOF"),
        (MANIFEST, "type: schema", "type: essay", "line 25", "unknown variant `essay`"),
        (MANIFEST, "  num_fewshot: [1]", "", "line 31", "missing field `num_fewshot`"),
        (MANIFEST, "[1]", "[]", "\"endings\"", "`num_fewshot` must"),
        (MANIFEST, "[1]", "[257]", "\"endings\"", "up to 256"),
        (MANIFEST, "./endings", "../endings", "\"endings\"", "leaves eval_data/"),
        (MANIFEST, "./endings", "/endings", "\"endings\"", "leaves eval_data/"),
        (MANIFEST, "has_categories: true", "<<: {a: 1}", "\"choices\"", "merge keys"),
        (MANIFEST, "label: schemas", "label: choices", "\"choices\"", "two tasks"),
        (MANIFEST, "icl_tasks:", "icl_tasks: []\nothers:", "icl_tasks", "is empty"),
        (MANIFEST, "true", &"x".repeat(1 << 16), "", "limit of 64 KiB"),
        (MANIFEST, "true", &"[".repeat(60_000), "", "limit of 4096 brackets"),
        (BASELINES, "60.0", "100", "line 7", "below 100"),
        (BASELINES, "60.0", "-1", "line 7", "from 0"),
        (BASELINES, "60.0", "NaN", "line 7", "\"NaN\""),
        (BASELINES, ",60.0,", "", "line 7", "is \"\""),
        (BASELINES, "endings", "choices", "line 9", "an earlier row"),
        (BASELINES, "endings", "other", "\"endings\"", "no row"),
        (BASELINES, "Random baseline", "Chance", "\"Random baseline\"", "no column"),
    ] {
        // Blank lines count too.
        let files = edited(&[name], |text| text.replace('\n', "\r\n\r\n").replace(from, to));
        assert_refused(open(&files), &[name, place, cause]);
    }
}

#[test]
fn missing_empty_and_damaged_files_are_refused() {
    assert_refused(open(&edited(&[SCHEMAS], |_| "\n".into())), &[SCHEMAS, "no items"]);
    assert_refused(open(&Files::new()), &["no core.yaml"]);

    let mut files = sample();
    files.insert(SCHEMAS.into(), b"\n\xe9".into());
    assert_refused(open(&files), &[SCHEMAS, "line 2", "UTF-8"]);
    files.remove(SCHEMAS);
    assert_refused(open(&files), &[SCHEMAS, "cannot read"]);

    let archive = zipped(&files, "");
    assert_refused(Bundle::open(archive.path()), &[SCHEMAS, "not found"]);
    archive.as_file().set_len(100).unwrap();
    assert_refused(Bundle::open(archive.path()), &["zip file"]);
}

#[test]
fn a_huge_file_is_refused_by_its_size() {
    let folder = folder(&sample(), "");
    File::create(folder.path().join(ENDINGS)).unwrap().set_len(512 << 20).unwrap();
    assert_refused(Bundle::open(folder.path()), &[ENDINGS, "limit of 512 MiB"]);
}
