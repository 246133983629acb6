//! What `open` accepts, and what it says of the rest.

use std::fs;
use std::path::Path;

use serde_json::json;
use sgtula_tokenizer::{MAX_VOCABULARY, Tokenizer};

use crate::{added, encode, small_bpe};

#[track_caller]
fn assert_path_refused(path: &Path, cause: &str) {
    let message = Tokenizer::open(path).unwrap_err().to_string();
    assert!(message.contains(path.to_str().unwrap()) && message.contains(cause), "{message}");
}

#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, cause: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    assert_path_refused(file.path(), cause);
}

#[test]
fn a_folder_and_a_byte_order_mark_are_fine() {
    let folder = tempfile::tempdir().unwrap();
    assert_path_refused(folder.path(), "tokenizer.json");
    fs::write(folder.path().join("tokenizer.json"), format!("\u{feff}{}", small_bpe())).unwrap();
    let opened = Tokenizer::open(folder.path()).unwrap();
    let restored = Tokenizer::from_definition(opened.definition()).unwrap();
    assert_eq!(encode(&restored, "ab ab"), [5, 6]);
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_refused(b"\x80\x04\x95tiktoken.core", "pickle");
    assert_refused("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS");
    assert_refused(b"\n\x0e\n\x05<unk>\x15\xff", "not UTF-8");
    assert_refused("", "not JSON");
    assert_refused(&small_bpe().to_string()[..60], "not JSON");
    assert_refused("[".repeat(100_000), "not JSON");
    for json in ["[]", "7", r#"{"a": 0}"#, r#"{"model": "BPE"}"#, r#"{"model": {"vocab": {}}}"#] {
        assert_refused(json, "no `model`");
    }
}

#[test]
fn an_absurd_size_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((128 << 20) + 1).unwrap();
    assert_path_refused(file.path(), "larger than 128 MiB");
}

#[test]
fn bad_ids_are_refused() {
    for id in [json!(MAX_VOCABULARY), json!(u64::MAX), json!(-1), json!(0.5), json!("7")] {
        let mut file = small_bpe();
        file["model"]["vocab"]["b"] = id.clone();
        assert_refused(file.to_string(), &format!("the id of \"b\" is {id}"));
    }
    let mut file = small_bpe();
    file["added_tokens"] = json!([added(1 << 31, "<s>", true)]);
    assert_refused(file.to_string(), "the id of \"<s>\"");
    let mut file = small_bpe();
    file["model"]["vocab"]["c"] = json!(1);
    assert_refused(file.to_string(), "two tokens have the id 1");
}

#[test]
fn the_librarys_reasons_are_passed_on() {
    let mut file = small_bpe();
    file["model"]["merges"] = json!(["a missing"]);
    assert_refused(file.to_string(), "missing");
    file["normalizer"] = json!({"type": "Novel"});
    let message = Tokenizer::from_definition(&file.to_string()).unwrap_err().to_string();
    assert!(message.ends_with("does not support the `Novel` normalizer"), "{message}");
    file["version"] = json!("9.0");
    assert_refused(file.to_string(), "9.0");
}
