//! How training rows are cut, packed and shuffled.

use std::collections::HashSet;

use sgtula_data::Rows;

use crate::support::*;

/// Where a row starts in `numbered` text.
fn start_of(row: &[i32]) -> usize {
    let text = text_of(row);
    let line = text.find('\n').unwrap() + 1;
    text[line..][..7].parse::<usize>().unwrap() * 10 - line
}

#[test]
fn an_epoch_of_text_is_windows_from_all_over_it_at_every_offset() {
    let text = numbered(0..100_000);
    let epochs = epochs(&in_memory(&text), 128, 2);
    let starts: Vec<_> = epochs[0].iter().map(|row| start_of(row)).collect();
    for (row, &start) in epochs[0].iter().zip(&starts) {
        assert!(text[start..900_000].starts_with(&text_of(row)));
    }
    assert!(starts.len().abs_diff(900_000 / 128) < 10);
    let in_order = sorted(starts.clone());
    assert!(in_order[0] == 0 && in_order.windows(2).all(|pair| pair[1] - pair[0] < 3 * 128));
    assert_eq!(starts.iter().map(|start| start % 128).collect::<HashSet<_>>().len(), 128);

    // Sixteen independent draws fall in 10.3 of sixteen regions on average.
    let regions = |step: &[usize]| step.iter().map(|at| at / 56_250).collect::<HashSet<_>>().len();
    let mean = starts.chunks(16).take(400).map(regions).sum::<usize>() as f64 / 400.0;
    assert!((10.0..10.7).contains(&mean), "{mean}");
    let repeated = epochs[1].iter().filter(|row| in_order.binary_search(&start_of(row)).is_ok());
    assert!(repeated.count() < starts.len() / 50);
}

#[test]
fn rows_depend_on_the_seed_and_not_on_how_they_are_taken() {
    let corpus = in_memory(&numbered(0..300));
    let whole = training_rows(&corpus, 32, 5, 210);
    let (mut training, mut rows) = (corpus.training(32, 5, None).unwrap(), Rows::default());
    let pieces = (0..=20).flat_map(|count| {
        training.fill(count, &mut rows).unwrap();
        rows.inputs.clone()
    });
    assert_eq!(pieces.collect::<Vec<_>>(), whole.inputs);
    assert_ne!(training_rows(&corpus, 32, 6, 210), whole);
}

#[test]
fn packed_rows_start_with_bos_and_lose_nothing() {
    let mut all = documents(0..3000, 100);
    all.push(numbered(0..20_000));
    let folder = Folder::new();
    folder.write("a.jsonl", json_lines(&all)).write("b.txt", "held out");
    let epochs = epochs(&folder.try_open(&["a.jsonl"], &["b.txt"]).unwrap(), 128, 2);
    assert!(epochs[0].iter().all(|row| row[0] == BOS));
    assert_ne!(sorted(&epochs[0]), sorted(&epochs[1]));

    let tokens = epochs[0].concat();
    let mut surplus = [0; 256];
    text_of(&tokens).bytes().for_each(|byte| surplus[usize::from(byte)] += 1);
    all.concat().bytes().for_each(|byte| surplus[usize::from(byte)] -= 1);
    assert!(surplus.iter().all(|&count| count >= 0) && surplus.iter().sum::<i32>() < 128);
    let pieces: HashSet<_> = tokens.split(|&token| token == BOS).map(text_of).collect();
    assert!(all.iter().filter(|&document| pieces.contains(document)).count() > 2500);
}

#[test]
fn a_folders_short_files_are_documents() {
    let folder = Folder::new();
    for (number, text) in documents(0..200, 50).iter().enumerate() {
        folder.write(&format!("{number:03}.txt"), text);
    }
    let rows = &epochs(&folder.open(""), 128, 1)[0];
    assert!(rows.iter().all(|row| row[0] == BOS));
    let text = text_of(&rows.concat());
    assert!(text.matches('<').count() >= 175 && !text.contains("<199"));
}

#[test]
fn a_context_may_be_one_token_or_longer_than_a_block() {
    let text = numbered(0..200_000);
    for row in training_rows(&in_memory(&text), 150_000, 1, 20).inputs.chunks(150_000) {
        assert!(text[start_of(row)..1_800_000].starts_with(&text_of(row)));
    }
    let folder = Folder::new();
    folder.write("a.jsonl", json_lines(&documents(0..20, 50)));
    assert_eq!(training_rows(&folder.open("a.jsonl"), 1, 1, 9).inputs, [BOS; 9]);
}

#[test]
fn too_little_data_is_refused_with_its_size() {
    let corpus = in_memory(&numbered(0..100));
    assert_eq!(training_rows(&corpus, 90, 1, 1).targets.len(), 90);
    assert_mentions(corpus.training(128, 1, None).err().unwrap(), &["897 tokens", "needs 1152"]);
    assert_mentions(corpus.training(usize::MAX, 1, None).err().unwrap(), &["context"]);
    assert_mentions(corpus.training(0, 1, None).err().unwrap(), &["context"]);
    assert_mentions(in_memory("a").validation(8, 100).err().unwrap(), &["too little"]);
}
