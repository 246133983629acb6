//! Tokenizers as their callers see them, on small files built here.

mod files;
mod gpt2;
mod models;
mod training;

use serde_json::{Value, json};
use sgtula_tokenizer::Tokenizer;

const MIXED_TEXT: &str = "It's 12345 o'clock,\r\n\tna\u{ef}ve  日本語 🦀\0\u{ad}\n\n  ";

fn encode(tokenizer: &Tokenizer, text: &str) -> Vec<i32> {
    let mut tokens = Vec::new();
    tokenizer.encode(text, &mut tokens).unwrap();
    tokens
}

fn round_trip(tokenizer: &Tokenizer, text: &str) -> String {
    String::from_utf8(tokenizer.decode(&encode(tokenizer, text))).unwrap()
}

fn load(file: &Value) -> Tokenizer {
    Tokenizer::from_definition(&file.to_string()).unwrap()
}

/// A vocabulary that numbers `names` from 0.
fn vocab(names: &[&str]) -> Value {
    names.iter().zip(0..).map(|(&name, id): (_, u32)| (name, id)).collect()
}

fn added(id: u64, content: &str, special: bool) -> Value {
    json!({
        "id": id, "content": content, "special": special,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    })
}

/// A byte-level BPE for `a`, `b`, spaces and `é`, with no special token.
fn small_bpe() -> Value {
    json!({
        "version": "1.0",
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "model": {
            "type": "BPE",
            "vocab": vocab(&["a", "b", "Ġ", "Ã", "©", "ab", "Ġab"]),
            "merges": ["a b", "Ġ ab"],
        },
    })
}

#[test]
fn bytes_are_their_own_tokens() {
    let tokenizer = Tokenizer::from_definition(Tokenizer::bytes().definition()).unwrap();
    assert_eq!((tokenizer.vocabulary(), tokenizer.bos()), (256, 255));
    let mut tokens = vec![255];
    tokenizer.encode("aé", &mut tokens).unwrap();
    assert_eq!(tokens, [255, 0x61, 0xc3, 0xa9]);
    assert_eq!(tokenizer.decode(&[-1, 255, 0x61, 256, i32::MAX, i32::MIN]), b"a");
}

#[test]
fn clones_encode_on_other_threads() {
    let tokenizer = load(&small_bpe());
    let threads = [(); 2].map(|()| {
        let tokenizer = tokenizer.clone();
        std::thread::spawn(move || encode(&tokenizer, "ab ab"))
    });
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [[5, 6], [5, 6]]);
}
