//! GPT-2's published tokenizer.

use std::collections::HashSet;

use sgtula_tokenizer::Tokenizer;

use crate::{MIXED_TEXT, encode, round_trip};

#[test]
#[ignore = "needs GPT2_TOKENIZER, the path of GPT-2's tokenizer.json"]
fn gpt2_gives_its_known_ids_and_bytes() {
    let path = std::env::var_os("GPT2_TOKENIZER").expect("GPT2_TOKENIZER is not set");
    let tokenizer = Tokenizer::open(path.as_ref()).unwrap();
    assert_eq!((tokenizer.vocabulary(), tokenizer.bos()), (50257, 50256));
    assert_eq!(encode(&tokenizer, "Hello, world!\n"), [15496, 11, 995, 0, 198]);
    assert_eq!(encode(&tokenizer, "<|endoftext|>"), [27, 91, 437, 1659, 5239, 91, 29]);
    assert_eq!(round_trip(&tokenizer, MIXED_TEXT), MIXED_TEXT);

    let emoji = encode(&tokenizer, "🦀");
    let lengths: Vec<_> = emoji.iter().map(|&token| tokenizer.token_bytes(token).len()).collect();
    assert_eq!(lengths, [2, 1, 1]);
    let distinct: HashSet<_> = (0..50257).map(|token| tokenizer.token_bytes(token)).collect();
    assert_eq!(distinct.len(), 50257);
    assert_eq!(distinct.iter().filter(|bytes| bytes.len() == 1).count(), 256);
    assert_eq!(tokenizer.token_bytes(50256), b"");
}
