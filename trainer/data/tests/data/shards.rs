//! Parquet files and llm.c's token shards.

use std::fs::{self, File};

use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use sgtula_data::Corpus;
use sgtula_tokenizer::Tokenizer;

use crate::support::*;

#[test]
fn parquet_gives_its_documents_however_it_is_encoded() {
    let folder = Folder::new();
    let mut all = documents(0..6000, 300);
    all.iter_mut().step_by(7).for_each(String::clear);
    let expected = sorted(all.iter().filter(|text| !text.is_empty()).cloned());
    folder.write("b.txt", "held out");
    let rows = [
        (Compression::ZSTD(Default::default()), false, WriterVersion::PARQUET_1_0),
        (Compression::SNAPPY, true, WriterVersion::PARQUET_1_0),
        (Compression::UNCOMPRESSED, false, WriterVersion::PARQUET_2_0),
    ]
    .map(|(compression, has_dictionary, version)| {
        let settings = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_enabled(has_dictionary)
            .set_writer_version(version)
            .set_data_page_size_limit(50_000);
        let groups = [&all[..1], &[], &all[1..5900], &all[5900..]];
        folder.write_parquet("a.parquet", &groups, settings.build());
        let corpus = folder.try_open(&["a.parquet"], &["b.txt"]).unwrap();
        assert!(trained_on(&corpus) == expected);
        training_rows(&corpus, 64, 1, 100)
    });
    assert!(rows[0] == rows[1] && rows[1] == rows[2]);
    // Saved positions rely on where row groups are divided.
    assert_eq!(digest(&rows[0]), 3511532775);
}

#[test]
fn the_last_parquet_shard_is_held_out_or_a_tenth_of_the_only_one() {
    let (folder, all) = (Folder::new(), documents(0..1000, 50));
    folder.write_parquet("shard_0.parquet", &[&all[..950], &all[950..]], Default::default());
    let training = trained_on(&folder.open(""));
    assert!(
        training.len().abs_diff(900) < 10 && training == sorted(all[..training.len()].to_vec())
    );
    folder.write_parquet("shard_1.parquet", &[&["last".into()]], Default::default());
    assert_eq!(
        (trained_on(&folder.open("")), held_out(&folder.open(""))),
        (sorted(all), "last".into())
    );

    let mut sources = folder.sources(&[""], &[]);
    sources.text_field = Some("body".into());
    let error = Corpus::open(&sources, Tokenizer::bytes()).unwrap_err();
    assert_mentions(error, &["shard_0.parquet", "`body`", "[\"text\"]"]);
}

#[test]
fn damage_to_any_byte_of_a_parquet_file_is_at_worst_an_error_that_names_it() {
    let (folder, all) = (Folder::new(), documents(0..12, 20));
    folder.write_parquet("a.parquet", &[&all[..6], &all[6..]], Default::default());
    let sound = fs::read(folder.path("a.parquet")).unwrap();
    let mut messages = String::new();
    for (at, flip) in (0..sound.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
        let mut damaged = sound.clone();
        damaged[at] ^= flip;
        if let Err(error) = folder.write("a.parquet", damaged).try_open(&["a.parquet"], &[]) {
            assert_mentions(&error, &["a.parquet"]);
            messages += &error.to_string();
        }
    }
    assert_mentions(messages, &["a.parquet, row group 0", "a.parquet, row group 1", "not UTF-8"]);
    folder
        .write("a.parquet", &sound[..sound.len() / 2])
        .assert_refused("a.parquet", &["incomplete"]);
}

#[test]
fn a_parquet_page_cannot_claim_memory() {
    let folder = Folder::new();
    folder.write_parquet("a.parquet", &[&["a".into(), "b".into()]], Default::default());
    let sound = fs::read(folder.path("a.parquet")).unwrap();
    // A dictionary page of 10 bytes, stored in 10, with 2 values. Each number is doubled.
    assert_eq!(&sound[4..13], b"\x15\x04\x15\x14\x15\x14\x4c\x15\x04");
    for (at, claim) in [(7, "2147483647 bytes"), (12, "2147483647 values")] {
        let damaged = [&sound[..at], b"\xfe\xff\xff\xff\x0f", &sound[at + 1..]].concat();
        folder.write("a.parquet", damaged).assert_refused("a.parquet", &["row group 0", claim]);
    }
}

#[test]
fn both_token_layouts_give_windows_of_their_tokens() {
    let (folder, text) = (Folder::new(), numbered(0..20_000));
    let [narrow, wide] = [2, 4].map(|width| {
        let corpus = folder.write("a.bin", token_shard(text.bytes(), width)).open("a.bin");
        assert!(held_out(&corpus) == text[180_000..]);
        assert_mentions(corpus.documents().next().unwrap().unwrap_err(), &["a.bin", "tokens"]);
        training_rows(&corpus, 64, 1, 200)
    });
    assert!(
        narrow == wide && wide.inputs.chunks(64).all(|row| text[..180_000].contains(&text_of(row)))
    );
}

#[test]
fn a_bad_token_shard_is_refused_with_its_place() {
    let folder = Folder::new();
    let tokens = |last: u32| (0..100_000).map(|at| at % 256).chain([last]);
    let sound = token_shard(tokens(0), 2);
    let mut newer = sound.clone();
    newer[4] = 2;
    let cases: [(&[u8], &[&str]); 6] = [
        (&token_shard(tokens(256), 2), &["a.bin, token 100000: 256", "--tokenizer", "GPT-2"]),
        (&token_shard(tokens(u32::MAX), 4), &["token 100000: 4294967295"]),
        (&sound[..5000], &["100001 tokens", "201026 bytes", "5000"]),
        (&[&sound[..], &[0]].concat(), &["201027"]),
        (&sound[..100], &["100 bytes"]),
        (&newer, &["version 2"]),
    ];
    for (bytes, words) in cases {
        folder.write("a.bin", bytes).assert_refused("a.bin", words);
    }
}

#[test]
fn shards_too_large_to_scan_are_checked_as_they_are_read() {
    let folder = Folder::new();
    let count: u32 = 600_000_000;
    let mut header = token_shard([0u8; 0], 2);
    header[8..12].copy_from_slice(&count.to_le_bytes());
    folder.write("a.bin", header);
    // A hole takes no room on disk, and reads as tokens of zero.
    let large = File::options().write(true).open(folder.path("a.bin")).unwrap();
    large.set_len(1024 + 2 * u64::from(count)).unwrap();
    folder.write("b.bin", token_shard((0..200_000u32).map(|at| at / 199_999 * 300), 2));
    let all = documents(0..100, 500);
    folder.write_parquet("c.parquet", &[&all], Default::default());

    let corpus = folder.open("");
    assert!(sorted(held_out(&corpus).bytes()) == sorted(all.concat().bytes()));
    let corpus = folder.try_open(&["a.bin"], &["b.bin"]).unwrap();
    assert_eq!(text_of(&training_rows(&corpus, 64, 1, 2).targets), "\0".repeat(128));
    assert_mentions(corpus.validation(64, u64::MAX).err().unwrap(), &["b.bin, token 199999: 300"]);
}
