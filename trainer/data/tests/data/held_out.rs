//! What is held out, and the rows that predict it.

use std::collections::HashSet;

use sgtula_data::Rows;

use crate::support::*;

#[test]
fn the_last_tenth_of_a_text_is_predicted_once_and_never_trained_on() {
    for lines in [100, 7281, 7282, 150_000] {
        let text =
            "abcdefghi\n".repeat(lines * 9 / 10) + &"JKLMNOPQRS".repeat(lines / 10 - 1) + "\n";
        let corpus = in_memory(&text);
        let trained: usize = trained_on(&corpus).iter().map(String::len).sum();
        assert!(held_out(&corpus) == text[trained..]);
        assert!((text.len() - trained).abs_diff(text.len() / 10) <= 10);
        let text = numbered(0..lines);
        let corpus = in_memory(&text);
        let first_held_out = &held_out(&corpus)[3..10];
        assert!(!text_of(&epochs(&corpus, 50, 3).concat().concat()).contains(first_held_out));
    }
}

#[test]
fn records_are_split_between_documents_unless_that_is_far_from_a_tenth() {
    let (folder, all) = (Folder::new(), documents(0..5000, 300));
    let corpus = folder.write("many.jsonl", json_lines(&all)).open("many.jsonl");
    let training = trained_on(&corpus);
    assert!(
        training.len().abs_diff(4500) < 10 && training == sorted(all[..training.len()].to_vec())
    );
    assert!(sorted(held_out(&corpus).bytes()) == sorted(all[training.len()..].concat().bytes()));

    let corpus = folder.write("one.jsonl", json_lines(&[numbered(0..100)])).open("one.jsonl");
    assert_eq!(trained_on(&corpus).concat() + &held_out(&corpus), numbered(0..100));
    assert_eq!(held_out(&corpus).len(), 103);
}

#[test]
fn shards_are_held_out_by_name_or_else_the_last() {
    let folder = Folder::new();
    let shard = |name, text: &str| folder.write(name, token_shard(text.bytes(), 2));
    shard("web_train_1.bin", "first");
    shard("web_train_2.bin", "last");
    assert_eq!(held_out(&folder.open("")), "last");
    shard("web_val_0.bin", "named");
    assert_eq!(held_out(&folder.open("")), "named");
    assert_eq!(held_out(&folder.try_open(&[""], &["web_train_1.bin"]).unwrap()), "first");
    shard("tiny_val.bin", "tiny");
    assert_eq!(
        held_out(&folder.try_open(&["tiny_val.bin", "web_train_1.bin"], &[]).unwrap()),
        "tiny"
    );
}

#[test]
fn a_file_met_twice_does_not_leak() {
    let folder = Folder::new();
    let (text, secret) = (numbered(0..100), "secret\n".repeat(50));
    folder.write("d/a.txt", &text).write("d/b.txt", &secret);
    folder.write("d/copy.txt", secret.replace('\n', "\r\n"));
    #[cfg(unix)]
    std::os::unix::fs::symlink("b.txt", folder.path("d/link.txt")).unwrap();

    let corpus = folder.try_open(&["d", "d/b.txt"], &["d/b.txt", "d/b.txt"]).unwrap();
    assert_eq!((trained_on(&corpus), held_out(&corpus)), (vec![text], secret));
    assert_mentions(corpus.describe(), &["1.0 kB", "350 bytes", "content of another"]);
    assert_same_rows(&folder.try_open(&["d/a.txt"; 2], &[]).unwrap(), &folder.open("d/a.txt"));
    let error = folder.try_open(&["d/copy.txt"], &["d/b.txt"]).unwrap_err();
    assert_mentions(error, &["copy.txt", "nothing to train on"]);
}

#[test]
fn validation_does_not_depend_on_the_batch_and_needs_no_training_data() {
    let folder = Folder::new();
    folder.write("a.jsonl", json_lines(&documents(0..300, 200))).write("b.txt", numbered(0..9000));
    let corpus = folder.try_open(&[], &[""]).unwrap();
    for most in [u64::MAX, 5000] {
        let expected = validation_rows(&corpus, 64, most, 1);
        assert_eq!(expected.1, most == u64::MAX);
        assert!(expected.0.inputs.iter().all(|token| (0..256).contains(token)));
        assert!(expected == validation_rows(&corpus, 64, most, 7));
    }
    assert_mentions(corpus.training(64, 1, None).err().unwrap(), &["no data", "training"]);
}

#[test]
fn a_sample_is_spread_over_the_held_out_data() {
    let folder = Folder::new();
    let corpus = folder.write("a.txt", numbered(0..1_000_000)).try_open(&[], &["a.txt"]).unwrap();
    for most in [4096, 2_000_000] {
        let (Rows { targets, .. }, is_whole) = validation_rows(&corpus, 64, most, 100);
        assert!(!is_whole && (text_of(&targets).len() as u64).abs_diff(most) <= most / 100 + 64);
        let tenth = |row| text_of(row).lines().nth(1).map(|line| line.as_bytes()[1]);
        let long_rows = targets.chunks(64).filter(|row| row[63] >= 0);
        assert_eq!(long_rows.map(tenth).collect::<HashSet<_>>().len(), 10);
    }
    assert!(validation_rows(&in_memory(&numbered(0..100)), 64, 103, 9).1);
}

#[test]
fn a_makers_own_split_is_kept() {
    for [train, valid, test] in [
        ["train.jsonl", "valid.jsonl", "test.jsonl"],
        ["wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"],
        ["train/0.txt", "validation/0.txt", "test/0.txt"],
    ] {
        let folder = Folder::new();
        for name in [train, valid, test] {
            let record = json_lines(&[format!("{name}\n")]);
            folder.write(name, if name.ends_with("jsonl") { &record } else { name });
        }
        let corpus = folder.write("other.md", "other").try_open(&[""], &["other.md"]).unwrap();
        assert_eq!(trained_on(&corpus), [format!("{train}\n")]);
        assert_mentions(corpus.describe(), &["skipping 2 files named for"]);
        assert_eq!(held_out(&folder.open("")), format!("{valid}\n"));
        assert_eq!(held_out(&folder.try_open(&[train, test], &[]).unwrap()), format!("{test}\n"));
    }
    let code = Folder::new();
    code.write("train.py", numbered(0..9))
        .write("get_val.c", numbered(9..99))
        .write("test.txt", "Hi.");
    assert_mentions(code.open("").describe(), &["of 3 files", "the last tenth"]);
}
