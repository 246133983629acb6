//! GPT-2's alphabet, in which a byte-level vocabulary writes each byte as a visible character.

/// Visible Latin-1 characters stand for themselves. The other bytes follow from U+0100, in order.
pub(crate) fn letter(byte: u8) -> char {
    let rank = match byte {
        0..=0x20 => byte,
        0x7f..=0xa0 => byte - 0x7f + 33,
        0xad => 67,
        visible => return char::from(visible),
    };
    char::from_u32(0x100 + u32::from(rank)).expect("U+0100 to U+0143 are characters")
}

fn byte(letter: char) -> Option<u8> {
    match u32::from(letter) {
        code @ 0..=0xff => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121) as u8 + 0x7f),
        0x143 => Some(0xad),
        _ => None,
    }
}

/// The bytes that `token` spells, or its own if it is not written in this alphabet.
pub(crate) fn bytes(token: &str) -> Vec<u8> {
    token.chars().map(byte).collect::<Option<_>>().unwrap_or_else(|| token.into())
}

#[test]
fn every_byte_has_its_own_visible_letter() {
    for value in 0..=255 {
        assert_eq!(byte(letter(value)), Some(value));
        assert!(!letter(value).is_whitespace() && !letter(value).is_control());
    }
    assert_eq!([b' ', b'\n', 0x7f, 0xa0, 0xad].map(letter), ['Ġ', 'Ċ', 'ġ', 'ł', 'Ń']);
}
