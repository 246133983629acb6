//! Positions and fingerprints.

use serde_json::{Value, json};
use sgtula_data::{Corpus, Fingerprint, Position, Rows};

use crate::support::*;

/// Every format, and enough for two pools.
fn mixed_corpus(folder: &Folder) -> Corpus {
    folder.write("a.txt", numbered(0..700_000)).write("held-out.txt", "held out");
    folder.write("b.jsonl", json_lines(&documents(0..10_000, 200)));
    folder.write("c.bin", token_shard(numbered(0..100_000).bytes(), 2));
    folder.write("d.txt", "A short file.");
    folder.try_open(&["a.txt", "b.jsonl", "c.bin", "d.txt"], &["held-out.txt"]).unwrap()
}

fn rows_from(corpus: &Corpus, context: usize, position: &Position, count: usize) -> Rows {
    let mut rows = Rows::default();
    corpus.training(context, 3, Some(position)).unwrap().fill(count, &mut rows).unwrap();
    rows
}

#[test]
fn every_position_restores_exactly() {
    let corpus = in_memory(&numbered(0..40));
    let all = training_rows(&corpus, 20, 3, 70);
    let mut training = corpus.training(20, 3, None).unwrap();
    for row in 0..60 {
        let stored = serde_json::to_string(&training.position()).unwrap();
        let rows = rows_from(&corpus, 20, &serde_json::from_str(&stored).unwrap(), 10);
        assert_eq!(rows.inputs, all.inputs[row * 20..][..200]);
        training.fill(1, &mut Rows::default()).unwrap();
    }
    assert_eq!(training.epoch(), 3);
}

/// Checkpoints hold positions like this one. If it fails, they would resume on other rows.
#[test]
fn a_stored_position_gives_the_rows_it_always_has() {
    let stored = r#"{"version":1,"data":"8626b5fe6ef91955","context":256,"seed":3,"epoch":1,"pool":2,"row":1071}"#;
    let folder = Folder::new();
    let corpus = mixed_corpus(&folder);
    let (mut training, mut rows) = (corpus.training(256, 3, None).unwrap(), Rows::default());
    (0..60).for_each(|_| training.fill(1000, &mut rows).unwrap());
    assert_eq!(serde_json::to_string(&training.position()).unwrap(), stored);

    // These run on into the next epoch.
    training.fill(15_000, &mut rows).unwrap();
    assert_eq!((training.epoch(), digest(&rows)), (2, 1820128431));
    assert!(rows_from(&corpus, 256, &serde_json::from_str(stored).unwrap(), 15_000) == rows);
}

#[test]
fn a_position_that_does_not_belong_is_refused() {
    let corpus = in_memory(&numbered(0..40));
    let stored = serde_json::to_value(corpus.training(20, 3, None).unwrap().position()).unwrap();
    let changes: [(_, Value, _); 8] = [
        ("version", json!(2), "release"),
        ("data", json!("0"), "other data"),
        ("context", json!(21), "context"),
        ("seed", json!(4), "seed"),
        ("epoch", json!(u64::MAX), "epoch"),
        ("pool", json!(1), "beyond"),
        ("pool", json!(u32::MAX), "beyond"),
        ("row", json!(usize::MAX), "beyond"),
    ];
    for (key, value, word) in changes {
        let mut changed = stored.clone();
        changed[key] = value;
        let position = serde_json::from_value(changed).unwrap();
        assert_mentions(corpus.training(20, 3, Some(&position)).err().unwrap(), &[word]);
    }
}

#[test]
fn a_fingerprint_follows_content_and_names_what_changed() {
    let folder = Folder::new();
    folder.write("old/a.txt", numbered(0..50)).write("old/b.txt", numbered(50..99));
    folder.write("new/c.txt", numbered(0..50)).write("new/d.txt", numbered(50..99));
    let stored = serde_json::to_string(&folder.open("old").fingerprint()).unwrap();
    let before: Fingerprint = serde_json::from_str(&stored).unwrap();
    assert_eq!(before, folder.open("new").fingerprint());

    let change = |name| before.difference(&folder.open(name).fingerprint()).unwrap();
    folder.write("old/b.txt", numbered(51..100)).write("new/e.txt", "more");
    assert_mentions(change("old"), &["changed in b.txt"]);
    assert_mentions(change("new"), &["from 2 to 3", "e.txt is new"]);
    assert_mentions(change("old/a.txt"), &["b.txt is gone"]);
}

#[test]
fn a_fingerprint_of_many_files_is_small() {
    let folder = Folder::new();
    for number in 0..2000 {
        folder.write(&format!("{number:04}.txt"), number.to_string());
    }
    let before = folder.open("").fingerprint();
    assert!(serde_json::to_string(&before).unwrap().len() < 8000);
    let after = folder.write("0040.txt", "other").open("").fingerprint();
    assert_mentions(before.difference(&after).unwrap(), &["from 0032.txt to 0063.txt"]);
}
