//! nanochat's split of text into words, which no token crosses.
//!
//! It is GPT-4's split, but with runs of at most two digits instead of three. So cutting a text
//! after each pair of digits lets the library's vectorised GPT-4 splitter do the rest, in place of
//! a backtracking regex.

use bitcannon::Span;
use bitcannon::regexes::CL100K as GPT4_PATTERN;
use serde_json::{Value, json};

pub(crate) const PATTERN: &str = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+";

/// Bounds the splitter's buffers, and keeps its offsets within 32 bits.
const MAX_STRETCH_BYTES: usize = 1 << 24;

/// Splits text, and keeps its buffers between texts.
#[derive(Default)]
pub(crate) struct Splitter {
    classes: Vec<u8>,
    starts: Vec<u64>,
    flags: Vec<u64>,
    spans: Vec<Span>,
}

impl Splitter {
    pub(crate) fn for_each_word<'a>(&mut self, text: &'a str, mut visit: impl FnMut(&'a [u8])) {
        let (mut digits, mut length) = (0, 0);
        let ends_stretch = |letter: char| {
            digits = if letter.is_numeric() { digits + 1 } else { 0 };
            length += letter.len_utf8();
            let ends = digits == 2 || length >= MAX_STRETCH_BYTES;
            if ends {
                (digits, length) = (0, 0);
            }
            ends
        };
        for stretch in text.split_inclusive(ends_stretch).map(str::as_bytes) {
            self.gpt4_words(stretch).iter().for_each(|span| visit(&stretch[span.range()]));
        }
    }

    fn gpt4_words(&mut self, text: &[u8]) -> &[Span] {
        let Self { classes, starts, flags, spans } = self;
        let bitmap_words = text.len().div_ceil(64) + 1;
        classes.resize(text.len(), 0);
        starts.resize(bitmap_words, 0);
        flags.resize(bitmap_words, 0);
        spans.resize(text.len() + 1, Span::default());
        bitcannon::classify::classify(text, classes);
        let count = bitcannon::bitcannon_cl100k(text, classes, starts, flags, spans);
        &spans[..count]
    }
}

/// Where a canonical file splits by this rule, has it split in the two faster steps.
pub(crate) fn accelerate(root: &mut Value) {
    // The library takes this spelling of the rule for GPT-4's own, and would keep three digits.
    let respelled = GPT4_PATTERN.replace("{1,3}", "{1,2}");
    let stage = &mut root["pre_tokenizer"];
    let step = match stage["pretokenizers"].as_array().map(Vec::as_slice) {
        Some([only]) => only,
        _ => &*stage,
    };
    let pattern = &step["pattern"]["Regex"]["pattern"];
    let isolates = step["type"] == "Split" && step["behavior"] == "Isolated";
    if isolates && (pattern == PATTERN || *pattern == respelled) {
        let split = |pattern: &str, behavior: &str| {
            let regex = json!({"Regex": {"pattern": pattern, "syntax": "fancy_regex"}});
            json!({"type": "Split", "pattern": regex, "behavior": behavior})
        };
        let steps = [split(r"\p{N}{2}", "MergedWithPrevious"), split(GPT4_PATTERN, "Isolated")];
        *stage = json!({"type": "Sequence", "pretokenizers": steps});
    }
}

#[test]
fn words_end_where_the_pattern_ends_them() {
    let mut words = Vec::new();
    Splitter::default()
        .for_each_word("It'S  12345 été!?\n\n  ٣٤٥x  ", |word| words.push(word));
    let expected =
        ["It", "'S", " ", " ", "12", "34", "5", " été", "!?\n\n", " ", " ", "٣٤", "٥", "x", "  "];
    assert_eq!(words, expected.map(str::as_bytes));
}
