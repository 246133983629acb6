//! Every short text over a few troublesome pieces, against plain definitions.

use std::io::BufReader;

use sgtula_store::text::{Error, decode_file, for_each_record, raw_length, unify_endings};

fn all_texts() -> impl Iterator<Item = String> {
    const PIECES: [&str; 5] = ["\r", "\n", "é", " ", "\u{feff}"];
    (0..=6).flat_map(|length| {
        (0..5_usize.pow(length)).map(move |code| {
            (0..length).map(|place| PIECES[code / 5_usize.pow(place) % 5]).collect()
        })
    })
}

fn unified(text: &str) -> String {
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

/// Replacing in turns would join what is left of one ending to the next.
fn expected(text: &str) -> String {
    let line = |line: &str| match line.strip_suffix("\r\r\n") {
        Some(start) => unified(start) + "\n",
        None => unified(line),
    };
    text.split_inclusive('\n').map(line).collect()
}

#[test]
fn endings_are_unified_alike_in_a_whole_text_and_in_its_parts() {
    for text in all_texts() {
        let (raw, expected) = (text.as_bytes(), expected(&text));
        assert_eq!(unify_endings(raw.into()), expected.as_bytes(), "{text:?}");
        for cut in 0..=expected.len() {
            let start = unify_endings(raw[..raw_length(raw, cut)].into());
            assert_eq!(start, expected.as_bytes()[..cut], "{text:?}");
        }
    }
}

#[test]
fn records_are_the_lines_that_are_not_blank_under_their_numbers() {
    for text in all_texts() {
        let expected = expected(&text);
        let lines = expected.lines().map(|line| line.trim_start_matches('\u{feff}').trim_end());
        for (before, (record, number)) in
            lines.zip(1..).filter(|line| !line.0.is_empty()).enumerate()
        {
            let mut left = before;
            let outcome =
                for_each_record(BufReader::with_capacity(2, text.as_bytes()), 1, |at, _| {
                    left = left.checked_sub(1).ok_or(at)?;
                    Ok(())
                });
            let Err(Error::Line(line, found)) = outcome else { panic!("{text:?}") };
            assert_eq!((line, &found[..]), (number, record), "{text:?}");
        }
    }
}

#[test]
fn what_is_not_text_is_named() {
    assert_eq!(decode_file("\u{feff}é\r\n".into()).unwrap(), "é\r\n");
    for (bytes, message) in [
        (&b"a\n\xe9"[..], "line 2: not UTF-8"),
        (b"\n\n\0", "line 3: a zero byte"),
        (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
    ] {
        let error = decode_file(bytes.into()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
