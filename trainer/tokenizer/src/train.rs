//! nanochat's recipe for a tokenizer, from documents to a `tokenizer.json`.

use foldhash::HashMap;
use serde_json::{Map, Value, json};

use crate::merges::{self, Pair};
use crate::{alphabet, split};

pub(crate) const SPECIALS: [&str; 9] = [
    "<|bos|>",
    "<|user_start|>",
    "<|user_end|>",
    "<|assistant_start|>",
    "<|assistant_end|>",
    "<|python_start|>",
    "<|python_end|>",
    "<|output_start|>",
    "<|output_end|>",
];

/// A merge scans each word that holds its pair, so longer words are counted in pieces.
const MAX_WORD_BYTES: usize = 1024;

pub(crate) fn train(documents: impl Iterator<Item = String>, vocabulary: usize) -> String {
    let most = vocabulary - crate::MIN_TRAINED_VOCABULARY;
    file(&merges::learn(count_words(documents), most)).to_string()
}

fn count_words(documents: impl Iterator<Item = String>) -> HashMap<Box<[u8]>, u64> {
    let mut counts = HashMap::<Box<[u8]>, u64>::default();
    let mut splitter = split::Splitter::default();
    for document in documents {
        splitter.for_each_word(&document, |word| {
            for piece in word.chunks(MAX_WORD_BYTES) {
                match counts.get_mut(piece) {
                    Some(count) => *count += 1,
                    None => drop(counts.insert(piece.into(), 1)),
                }
            }
        });
    }
    counts
}

/// In version 1.0 of the format, which releases of `tokenizers` before 1.0 read too.
fn file(merges: &[Pair]) -> Value {
    let mut names: Vec<String> = (0..=255).map(|byte| alphabet::letter(byte).into()).collect();
    let mut named_merges = Vec::new();
    for pair in merges {
        let sides = pair.map(|token| names[token as usize].as_str());
        named_merges.push(sides.join(" "));
        names.push(sides.concat());
    }
    let specials = SPECIALS.iter().zip(names.len()..).map(|(name, id)| {
        json!({
            "id": id, "content": name, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    let vocab: Map<_, _> = names.into_iter().zip((0..).map(|id: u32| id.into())).collect();
    let words = json!({
        "type": "Split", "pattern": {"Regex": split::PATTERN}, "behavior": "Isolated", "invert": false,
    });
    let bytes = json!({
        "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false,
    });
    json!({
        "version": "1.0",
        "added_tokens": specials.collect::<Value>(),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [words, bytes]},
        "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocab, "merges": named_merges},
    })
}
