//! Text and JSON Lines as people save them.

use sgtula_data::{Corpus, Rows};
use sgtula_tokenizer::Tokenizer;

use crate::support::*;

#[test]
fn the_way_a_file_was_saved_does_not_change_its_rows() {
    let folder = Folder::new();
    let text = numbered(0..15_000).replace('7', "é").replace("99 .", "\n\n");
    let records = json_lines(&documents(0..2000, 200));
    for (name, clean) in [("a.txt", text + "end\n"), ("a.jsonl", records.clone())] {
        let expected = folder.write(name, &clean).open(name);
        let endings = ["\r\n", "\r", "\r\r\n"].map(|ending| clean.replace('\n', ending));
        for variant in
            endings.into_iter().chain([format!("\u{feff}{clean}"), clean.trim_end().into()])
        {
            let name = format!("B{}", name.to_uppercase());
            assert_same_rows(&folder.write(&name, variant).open(&name), &expected);
        }
    }
    let spaced = records.replace('\n', "\n \n{\"text\":null}\n{\"text\":\"\"}\n\u{feff}");
    assert_same_rows(&folder.write("spaced", spaced).open("spaced"), &folder.open("a.jsonl"));
}

#[test]
fn one_long_line_is_cut_between_characters_whatever_its_length() {
    let folder = Folder::new();
    for text in ["語".repeat(70_000), "x".repeat(65_535), "x".repeat(65_536)] {
        let corpus = folder.write("a.txt", &text).try_open(&[], &["a.txt"]).unwrap();
        assert!(held_out(&corpus) == text + "\n");
    }
}

#[test]
fn what_is_not_text_is_refused_with_its_place_and_a_remedy() {
    let folder = Folder::new();
    let late = |bytes: &[u8]| [numbered(0..9000).replace('\n', "\r").as_bytes(), bytes].concat();
    let cases: [(&str, &[u8], &[&str]); 12] = [
        ("a.txt", &late(b"caf\xe9"), &["a.txt, line 9001", "UTF-8"]),
        ("a.txt", &late(b"\n\n\0"), &["line 9002", "binary"]),
        ("a.txt", b"\xff\xfeh\0i\0", &["UTF-16", "save it as UTF-8"]),
        ("a.txt", b"\xef\xbb\xbf \r\n", &["a.txt", "no text"]),
        ("a.txt", b"", &["no text"]),
        ("a.jsonl.gz", b"\x1f\x8b\x08\0", &["gzip", "unpack"]),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", &["git lfs pull"]),
        ("a.jsonl", b"{\"text\":\"a\"}\r\n\r\n{\"text\":\"b", &["a.jsonl, line 3", "column 10"]),
        ("a.jsonl", b"{\"body\":\"a\"}", &["line 1", "body", "--text-field"]),
        ("a.jsonl", b"{\"text\":5}", &["line 1", "expected a string"]),
        ("a.json", b"[{\"text\":\"a\"}]", &["one JSON object"]),
        ("a.jsonl", &vec![b'x'; 33 << 20], &["line 1", "32 MiB"]),
    ];
    for (name, bytes, words) in cases {
        folder.write(name, bytes).assert_refused(name, words);
    }
    folder.assert_refused("missing.txt", &["cannot read", "missing.txt"]);
}

#[test]
fn another_field_can_hold_the_text() {
    let folder = Folder::new();
    let mut sources = folder.sources(&[], &["a.ndjson"]);
    sources.text_field = Some("body".into());
    folder.write("a.ndjson", r#"{"text": "no", "meta": {"body": "no"}, "body": "caf\u00e9"}"#);
    assert_eq!(held_out(&Corpus::open(&sources, Tokenizer::bytes()).unwrap()), "café");
}

#[test]
fn a_file_that_changes_stops_the_rows_after_those_already_read() {
    let folder = Folder::new();
    let corpus = folder.write("a.txt", numbered(0..1000)).open("a.txt");
    let expected = training_rows(&corpus, 64, 1, 100);
    let (mut training, mut rows) = (corpus.training(64, 1, None).unwrap(), Rows::default());
    folder.write("a.txt", numbered(0..10));
    training.fill(100, &mut rows).unwrap();
    assert_eq!(rows, expected);
    assert_mentions(training.fill(1000, &mut rows).unwrap_err(), &["a.txt changed"]);
    assert_mentions(training.fill(1, &mut rows).unwrap_err(), &["earlier error"]);
    assert_mentions(corpus.validation(64, 100).err().unwrap(), &["a.txt changed"]);
}

#[test]
#[cfg(unix)]
fn a_pipe_gives_the_rows_of_a_file() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (folder, records) = (Folder::new(), json_lines(&documents(0..2000, 200)));
    let expected = folder.write("a.jsonl", &records).open("a.jsonl");
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::thread::spawn(move || writer.write_all(records.as_bytes()));
    assert_same_rows(&folder.open(&format!("/dev/fd/{}", reader.as_raw_fd())), &expected);
}

#[test]
fn what_python_writes_is_read() {
    let folder = Folder::new();
    let rest = json_lines(&documents(0..99, 50));
    let odd = [
        r#"{"n": [NaN, -Infinity], "text": "\\\" NaN \\", "m": NaN}"#,
        r#"{"text": NaN}"#,
        r#"{"text": "a\ud83d"}"#,
    ];
    let documents =
        trained_on(&folder.write("a.jsonl", odd.join("\n") + "\n" + &rest).open("a.jsonl"));
    assert!(documents.contains(&r#"\" NaN \"#.into()));
    assert!(documents.iter().any(|document| document.starts_with("a\u{fffd}")));
}

#[test]
fn records_are_never_taken_for_text() {
    let folder = Folder::new();
    for name in ["piped", "a.jl", "a.jsonlines"] {
        folder
            .write(name, r#"{ "content": "Hi." }"#)
            .assert_refused(name, &["--text-field", "content"]);
    }
}
