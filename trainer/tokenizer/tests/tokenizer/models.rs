//! The tokens, bytes and start token of each kind of model.

use serde_json::{Value, json};

use crate::{added, encode, load, round_trip, small_bpe, vocab};

fn template(first: &str, id: u32) -> Value {
    let text = |id| json!({"Sequence": {"id": id, "type_id": 0}});
    json!({
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": first, "type_id": 0}}, text("A")],
        "pair": [text("A"), text("B")],
        "special_tokens": {first: {"id": first, "ids": [id], "tokens": [first]}},
    })
}

#[test]
fn byte_level_tokens_may_be_part_of_a_character() {
    let tokenizer = load(&small_bpe());
    let tokens = encode(&tokenizer, "é ab");
    let bytes: Vec<_> = tokens.iter().map(|&token| tokenizer.token_bytes(token)).collect();
    assert_eq!(bytes, [&b"\xc3"[..], b"\xa9", b" ab"]);
}

#[test]
fn settings_for_batches_change_nothing() {
    let mut file = small_bpe();
    file["truncation"] = json!({"max_length": 2, "strategy": "LongestFirst", "stride": 0});
    file["padding"] = json!({"strategy": {"Fixed": 500}, "pad_id": 0, "pad_token": "a"});
    file["model"]["dropout"] = json!(0.9);
    file["added_tokens"] = json!([added(7, "<go>", true)]);
    file["post_processor"] = template("<go>", 7);
    file["comment"] = json!("an unknown key");
    assert_eq!(encode(&load(&file), &" ab".repeat(100)), [6; 100]);
}

#[test]
fn the_start_token_is_the_templates_then_a_known_name_then_new() {
    let mut file = small_bpe();
    let start = |file: &Value| {
        let tokenizer = load(file);
        assert_eq!(tokenizer.token_bytes(tokenizer.bos()), b"");
        (tokenizer.bos(), tokenizer.vocabulary())
    };
    file["model"]["vocab"]["<s>"] = json!(7);
    assert_eq!(start(&file), (8, 9), "an ordinary entry is not a start token");
    file["added_tokens"] =
        json!([added(8, "<|endoftext|>", true), added(9, "<bos>", false), added(10, "<go>", true)]);
    assert_eq!(start(&file), (9, 11));
    file["post_processor"] = json!({"type": "Sequence", "processors": [template("<go>", 10)]});
    assert_eq!(start(&file), (10, 11));
    file["post_processor"] =
        json!({"type": "BertProcessing", "cls": ["<s>", 7], "sep": ["<go>", 10]});
    assert_eq!(start(&file), (7, 11));
}

#[test]
fn added_tokens_keep_their_ids_across_gaps() {
    let mut file = small_bpe();
    file["model"]["vocab"]["c"] = json!(8);
    file["added_tokens"] = json!([added(20, "<s>", true), added(21, "é!", false)]);
    let tokenizer = load(&file);
    assert_eq!((tokenizer.bos(), tokenizer.vocabulary()), (20, 22));
    assert_eq!(encode(&tokenizer, "cé!"), [8, 21]);
    assert_eq!(tokenizer.decode(&[7, 8, 19, 20, 21]), "cé!".as_bytes());
}

#[test]
fn no_merge_makes_a_special_token() {
    let mut file = small_bpe();
    file["added_tokens"] = json!([added(5, "ab", true), added(0, "a", true)]);
    for ignore_merges in [false, true] {
        file["model"]["ignore_merges"] = json!(ignore_merges);
        let tokenizer = load(&file);
        assert_eq!(encode(&tokenizer, "ab"), [0, 1]);
        assert_eq!(round_trip(&tokenizer, "ab"), "ab");
    }
}

#[test]
fn unigram_restores_spaces_and_spells_out_specials() {
    let names = ["<unk>", "</s>", "▁", "▁to", "▁be", "<", "/", "s", ">"];
    let tokenizer = load(&json!({
        "added_tokens": [added(1, "</s>", true)],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": names.map(|name| (name, -1.0))},
    }));
    assert_eq!(encode(&tokenizer, "to be</s>?"), [3, 4, 5, 6, 7, 8, 0]);
    assert_eq!(round_trip(&tokenizer, "to be</s>?"), " to be</s>");
}

#[test]
fn byte_fallback_gives_single_bytes() {
    let bytes: Vec<_> = (0..=255).map(|byte| format!("<0x{byte:02X}>")).collect();
    let names: Vec<_> = bytes.iter().map(String::as_str).chain(["<unk>", "▁", "a", "▁a"]).collect();
    let tokenizer = load(&json!({
        "normalizer": {"type": "Sequence", "normalizers": [
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ]},
        "model": {
            "type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "merges": ["▁ a"],
            "vocab": vocab(&names),
        },
    }));
    assert_eq!(encode(&tokenizer, "a é\n"), [259, 257, 0xc3, 0xa9, 0x0a]);
    assert_eq!(round_trip(&tokenizer, "a é\n"), " a é\n");
}

#[test]
fn word_pieces_join_into_words() {
    let tokenizer = load(&json!({
        "added_tokens": [added(1, "[CLS]", true)],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]",
            "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
            "vocab": vocab(&["[UNK]", "[CLS]", "play", "##ing", ",", "#"]),
        },
    }));
    assert_eq!(tokenizer.bos(), 1);
    assert_eq!(encode(&tokenizer, "Playing,\nwhat play #"), [2, 3, 4, 0, 2, 5]);
    assert_eq!(round_trip(&tokenizer, "Playing,\nwhat play #"), " playing, play #");
}

#[test]
fn whole_words_and_word_endings_imply_spaces() {
    let file = |model| json!({"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model});
    let words =
        json!({"type": "WordLevel", "unk_token": "<?>", "vocab": vocab(&["<?>", "a", "b"])});
    assert_eq!(round_trip(&load(&file(words)), "a c b"), " a b");
    let endings = json!({
        "type": "BPE", "end_of_word_suffix": "</w>", "merges": [], "vocab": vocab(&["a", "b</w>"]),
    });
    assert_eq!(round_trip(&load(&file(endings)), "ab b"), "ab b ");
}

#[test]
fn a_run_too_long_for_the_files_regex_is_encoded() {
    let mut file = small_bpe();
    file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": [
        {"type": "Split", "pattern": {"Regex": r"\s+(?!\S)|\S+"}, "behavior": "Isolated"},
        {"type": "ByteLevel", "use_regex": false},
    ]});
    let text = " ".repeat(1 << 20) + "ab";
    assert!(round_trip(&load(&file), &text) == text);
}
