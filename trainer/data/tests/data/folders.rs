//! Which of a folder's files are data.

use crate::support::*;

#[test]
fn a_folder_gives_its_text_in_order_without_strays() {
    let folder = Folder::new();
    let names = ["a/z.md", "b.rs", "c.TXT"];
    for (at, name) in names.iter().enumerate() {
        folder.write(name, numbered(100 * at..100 * at + 100));
    }
    let strays = [".git/config", ".hidden", "b.rs~", "c.tmp", "c.lock", "info.json"];
    let outputs = ["run/metrics.jsonl", "run/report.html", "run/model.safetensors"];
    for name in strays.iter().chain(&outputs) {
        folder.write(name, name);
    }
    folder.write("empty.txt", "").write("photo.png", b"\x89PNG\0").write("weights.bin", [0; 9]);
    #[cfg(unix)]
    for (target, link) in [("..", "a/loop"), ("nowhere", ".#b.rs")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    assert_same_rows(&folder.open(""), &folder.try_open(&names, &[]).unwrap());
    assert_mentions(folder.open("").describe(), &["of 3 files", "skipping 3 files", "info.json"]);
}

#[test]
fn notes_beside_records_or_shards_are_not_data() {
    let folder = Folder::new();
    folder.write("README.md", "About.").write("a.jsonl", json_lines(&documents(0..99, 50)));
    assert_same_rows(&folder.open(""), &folder.open("a.jsonl"));
    folder.write("a.bin", token_shard(numbered(0..99).bytes(), 2)).write("a.txt", "Its source.");
    assert_same_rows(&folder.open(""), &folder.open("a.bin"));
}

#[test]
fn damaged_data_in_a_folder_is_reported() {
    let folder = Folder::new();
    folder.write("text/a.txt", "Fine.").write("text/b.txt", b"\xff\xfeh\0");
    folder.assert_refused("text", &["b.txt", "UTF-16"]);
    folder.write("shards/a.bin", token_shard([1u8, 2], 2)).write("shards/b.bin", [0; 2000]);
    folder.assert_refused("shards", &["b.bin", "not an llm.c token shard"]);
    folder
        .write("packed/a.jsonl.gz", b"\x1f\x8b\x08\0")
        .assert_refused("packed", &["a.jsonl.gz", "packed"]);
    folder
        .write("packed/README.md", "?")
        .assert_refused("packed", &["a.jsonl.gz", "most of the folder"]);
    folder.write("blank/a.txt", "\n").assert_refused("blank", &["a.txt", "no text"]);
}
