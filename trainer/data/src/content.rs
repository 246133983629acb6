//! What a block holds, and where it may be cut.

pub(crate) enum Content {
    Documents(Vec<String>),
    /// A piece of a text file.
    Text(String),
    /// A piece of a token shard.
    Tokens(Vec<i32>),
}

/// A place in a [`Content`], in bytes of text or in tokens from its start.
pub(crate) type Cut = usize;

impl Content {
    pub fn size(&self) -> usize {
        match self {
            Self::Documents(documents) => documents.iter().map(String::len).sum(),
            Self::Text(text) => text.len(),
            Self::Tokens(tokens) => tokens.len(),
        }
    }

    /// A good place near `wanted`: between documents if that is within `slack`, else between words.
    pub fn cut_near(&self, wanted: usize, slack: usize) -> Cut {
        match self {
            Self::Documents(documents) => {
                let (index, offset) = locate(documents, wanted);
                let Some(document) = documents.get(index) else { return wanted };
                let edge = if offset <= document.len() / 2 { 0 } else { document.len() };
                let is_close = edge.abs_diff(offset) <= slack;
                wanted - offset
                    + if is_close { edge } else { word_end(document.as_bytes(), offset) }
            }
            Self::Text(text) => word_end(text.as_bytes(), wanted),
            Self::Tokens(_) => wanted,
        }
    }

    /// Keeps what is before `cut`, and returns the rest.
    pub fn split_off(&mut self, cut: Cut) -> Self {
        let split_text = |text: &mut String, at| text.split_off(text.floor_char_boundary(at));
        match self {
            Self::Documents(documents) => {
                let (index, offset) = locate(documents, cut);
                let mut rest = documents.split_off(index);
                if let Some(first) = rest.first_mut().filter(|_| offset > 0) {
                    let tail = split_text(first, offset);
                    documents.push(std::mem::replace(first, tail));
                }
                Self::Documents(rest)
            }
            Self::Text(text) => Self::Text(split_text(text, cut)),
            Self::Tokens(tokens) => Self::Tokens(tokens.split_off(cut.min(tokens.len()))),
        }
    }
}

/// The document that holds byte `offset` of them all, and the offset within it.
fn locate(documents: &[String], mut offset: usize) -> (usize, usize) {
    for (index, document) in documents.iter().enumerate() {
        if offset < document.len() {
            return (index, offset);
        }
        offset -= document.len();
    }
    (documents.len(), offset)
}

/// A place at or just before `limit` where cutting UTF-8 text disturbs its tokens least. GPT-style
/// tokenizers always start a token at the space after a word.
pub(crate) fn word_end(text: &[u8], limit: usize) -> usize {
    if limit >= text.len() {
        return text.len();
    }
    let back = |reach: usize| (limit.saturating_sub(reach).max(1)..=limit).rev();
    let nearby = back((limit / 64).min(1024));
    let is_blank = |at: usize| text[at].is_ascii_whitespace();
    (nearby.clone().find(|&at| text[at] == b' ' && !is_blank(at - 1)))
        .or_else(|| nearby.clone().find(|&at| text[at - 1] == b'\n' && !is_blank(at)))
        .or_else(|| back(3).find(|&at| text[at] & 0xc0 != 0x80))
        .unwrap_or(limit.saturating_sub(3))
}

/// `text` in pieces of at most `most` bytes, which must be more than one character.
pub(crate) fn pieces(mut text: &str, most: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(word_end(text.as_bytes(), most));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
