//! Tokenizers trained by nanochat's recipe.

use serde_json::{Value, json};
use sgtula_tokenizer::{MAX_VOCABULARY, Tokenizer};

use crate::{MIXED_TEXT, encode, load, round_trip};

fn train(documents: &[&str], vocabulary: usize) -> Tokenizer {
    Tokenizer::train(documents.iter().map(|&document| document.to_owned()), vocabulary).unwrap()
}

#[test]
fn bytes_come_first_then_merges_then_specials() {
    let tokenizer = train(&["low lower lowest", "", "slow"], 268);
    assert_eq!((tokenizer.vocabulary(), tokenizer.bos()), (268, 259));
    assert_eq!(tokenizer.decode(&Vec::from_iter(0..256)), Vec::from_iter(0..=255));
    assert_eq!(
        [256, 257, 258].map(|token| tokenizer.token_bytes(token)),
        [&b"lo"[..], b"low", b" low"]
    );
    assert_eq!(tokenizer.decode(&Vec::from_iter(259..268)), b"");
    for text in [MIXED_TEXT, "<|bos|>low<|output_end|>", ""] {
        assert_eq!(round_trip(&tokenizer, text), text);
    }
}

#[test]
fn the_order_of_documents_does_not_matter() {
    let mut documents = [MIXED_TEXT, "one two three", "four five six"];
    let forwards = train(&documents, 290);
    documents.reverse();
    assert_eq!(forwards.definition(), train(&documents, 290).definition());
}

#[test]
fn little_text_gives_a_smaller_vocabulary() {
    let tokenizer = train(&["abc"], MAX_VOCABULARY);
    assert_eq!((tokenizer.vocabulary(), tokenizer.bos()), (267, 258));
    assert_eq!(encode(&train(&[], 1000), "hi"), [104, 105]);
}

#[test]
fn vocabularies_out_of_range_are_refused_before_reading() {
    for vocabulary in [0, 264, MAX_VOCABULARY + 1] {
        let endless = std::iter::repeat_with(String::new);
        let message = Tokenizer::train(endless, vocabulary).unwrap_err().to_string();
        assert!(message.ends_with(&format!("from 265 to 4194304, not {vocabulary}")), "{message}");
    }
}

#[test]
fn the_fast_splits_agree_with_the_pattern() {
    let parts =
        [" ", "  ", "\n", "\r", "\t", "'", "s", "LL", "é", "1", "23", "½", ".", "🦀", "\u{a0}"];
    let triples =
        (0..parts.len().pow(3)).flat_map(|n| [n / 225, n / 15, n].map(|at| parts[at % 15]));
    let text: String = triples.collect();
    // With room for every word, each becomes one token, so any other split shows.
    let tokenizer = train(&[&text], 100_000);
    let tokens = encode(&tokenizer, &text);

    let mut file: Value = serde_json::from_str(tokenizer.definition()).unwrap();
    let mut encode_by = |pattern: &str| {
        file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = json!(pattern);
        encode(&load(&file), &text)
    };
    let respelled = bitcannon::regexes::CL100K.replace("{1,3}", "{1,2}");
    assert_eq!(encode_by(&respelled), tokens);
    let definition: Value = serde_json::from_str(tokenizer.definition()).unwrap();
    let pattern = definition["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"].as_str();
    // The group keeps the pattern from being recognised.
    assert_eq!(encode_by(&format!("(?:{})", pattern.unwrap())), tokens);
}

#[test]
fn a_megabyte_with_no_break_is_trained_on_and_encoded() {
    let text = "ab".repeat(1 << 19);
    let tokenizer = train(&[&text], 1000);
    assert_eq!(tokenizer.token_bytes(tokenizer.bos() - 1).len(), 1024);
    assert_eq!(encode(&tokenizer, &text), [tokenizer.bos() - 1; 1024]);
}
