//! The text that a vocabulary's entries stand for.
//!
//! The library's decoders will not do: they give strings, which cannot hold part of a character,
//! and they treat the first token differently from the rest.

use serde_json::Value;

use crate::alphabet;

/// Models that discard spaces mark a word's start even here, where there seldom was one.
const CLOSING_PUNCTUATION: &str = ".,:;!?%)]}";

/// How a file writes its entries.
pub(crate) struct Spelling {
    byte_level: bool,
    byte_fallback: bool,
    /// Stands for a space, like SentencePiece's `▁`.
    space_mark: Option<String>,
    /// Starts the entries that continue a word, like WordPiece's `##`.
    continuation_mark: Option<String>,
    /// Ends the entries that end a word, like `</w>`.
    end_mark: Option<String>,
    /// Whether an entry that does not continue a word implies a space before it.
    implies_spaces: bool,
}

impl Spelling {
    /// `root` is a file in the library's canonical form.
    pub(crate) fn of(root: &Value, decoder: &Value) -> Self {
        let model = &root["model"];
        let stages = [&root["piece_normalizer"], &root["normalizer"], decoder];
        let steps: Vec<_> = stages.into_iter().flat_map(steps).collect();
        let mark = |mark: &Value| mark.as_str().filter(|mark| !mark.is_empty()).map(str::to_owned);

        let byte_level =
            model["byte_level"] == true || steps.iter().any(|step| step["type"] == "ByteLevel");
        let space_mark = steps.iter().find_map(|step| match step["type"].as_str()? {
            "Metaspace" => mark(&step["replacement"]),
            "Replace" if step["pattern"]["String"] == " " => mark(&step["content"]),
            _ => None,
        });
        let continuation_mark = mark(&model["continuing_subword_prefix"]);
        let end_mark = mark(&model["end_of_word_suffix"]);
        let shows_spaces = byte_level
            || space_mark.is_some()
            || end_mark.is_some()
            || !model["vocab"][" "].is_null();
        let shows_starts = continuation_mark.is_some() || model["type"] == "WordLevel";
        Self {
            byte_level,
            byte_fallback: model["byte_fallback"] == true,
            space_mark,
            continuation_mark,
            end_mark,
            implies_spaces: shows_starts && !shows_spaces,
        }
    }

    /// The bytes of an entry in the model's vocabulary.
    pub(crate) fn entry(&self, entry: &str) -> Vec<u8> {
        if let Some(byte) = fallback_byte(entry).filter(|_| self.byte_fallback) {
            return vec![byte];
        }
        let continued = self.continuation_mark.as_deref().and_then(|mark| entry.strip_prefix(mark));
        let continued = continued.filter(|rest| !rest.is_empty());
        let text = continued.unwrap_or(entry);
        let ended = self.end_mark.as_deref().and_then(|mark| text.strip_suffix(mark));
        let mut bytes = self.spell(ended.unwrap_or(text), continued.is_none(), self.byte_level);
        bytes.extend(ended.map(|_| b' '));
        bytes
    }

    /// The bytes of an added token, which is matched in the text before the model sees it.
    pub(crate) fn added(&self, content: &str) -> Vec<u8> {
        self.spell(content, true, false)
    }

    fn spell(&self, text: &str, starts_word: bool, in_alphabet: bool) -> Vec<u8> {
        let closes = text.chars().all(|letter| CLOSING_PUNCTUATION.contains(letter));
        let space = if self.implies_spaces && starts_word && !closes { " " } else { "" };
        let bytes = match &self.space_mark {
            _ if in_alphabet => alphabet::bytes(text),
            Some(mark) => text.replace(mark, " ").into(),
            None => text.into(),
        };
        [space.as_bytes(), &bytes].concat()
    }
}

/// The byte that an entry such as `<0x0A>` names.
pub(crate) fn fallback_byte(entry: &str) -> Option<u8> {
    let digits = entry.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}

/// The steps of a normaliser, post-processor or decoder, with sequences flattened.
pub(crate) fn steps(stage: &Value) -> Vec<&Value> {
    match ["normalizers", "processors", "decoders"].iter().find_map(|key| stage[key].as_array()) {
        Some(members) => members.iter().flat_map(steps).collect(),
        None => vec![stage],
    }
}
