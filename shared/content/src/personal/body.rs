//! Redacts a body in its own encoding, even if some of its bytes are not in that encoding.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use url::Url;

use super::redact;

/// A byte that is no character stands as this private-use character plus its value, until it is written back.
const STRAY_BYTES: u32 = 0x10_fe00;

/// As `redact`, in the encoding that the body came in. One that had a BOM, or is in UTF-16, which cannot be
/// written, becomes UTF-8 with a BOM. That outranks any label.
pub fn redact_body(body: &[u8], encoding: &'static Encoding, source: &Url) -> Option<Vec<u8>> {
    let (text, _, has_errors) = encoding.decode(body);
    if Encoding::for_bom(body).is_some() || [UTF_16LE, UTF_16BE].contains(&encoding) {
        return Some(format!("\u{feff}{}", redact(&text, source)?).into());
    }
    // Where the encoding is in doubt, each reading may show what the other hides. The likelier goes first.
    let readings = match has_errors {
        false if encoding == UTF_8 || !is_mostly_utf_8(body) => {
            return Some(encoding.encode(&redact(&text, source)?).0.into());
        }
        false => [UTF_8, encoding],
        true if is_mostly_utf_8(body) => [UTF_8, WINDOWS_1252],
        true => [WINDOWS_1252, encoding],
    };
    readings.into_iter().fold(None, |clean: Option<Vec<u8>>, reading| {
        let text = decode(clean.as_deref().unwrap_or(body), reading);
        redact(&text, source).map(|text| encode(&text, reading)).or(clean)
    })
}

/// Of its bytes outside ASCII.
fn is_mostly_utf_8(body: &[u8]) -> bool {
    let stray: usize = body.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    body.iter().filter(|byte| !byte.is_ascii()).count() > 2 * stray
}

fn decode(body: &[u8], encoding: &'static Encoding) -> String {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut buffer = " ".repeat(1024);
    let mut text = String::with_capacity(body.len());
    let mut done = 0;
    loop {
        let (result, read, written) =
            decoder.decode_to_str_without_replacement(&body[done..], &mut buffer, true);
        text.push_str(&buffer[..written]);
        done += read;
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(length, read_after) => {
                let end = done.saturating_sub(read_after.into());
                let stray = &body[end.saturating_sub(length.into())..end];
                text.extend(stray.iter().filter_map(|byte| char::from_u32(STRAY_BYTES + u32::from(*byte))));
            }
        }
    }
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    let stray_byte = |c: char| u8::try_from(u32::from(c).checked_sub(STRAY_BYTES)?).ok();
    let is_stray = |c: char| stray_byte(c).is_some();
    let mut body = Vec::with_capacity(text.len());
    for piece in text.split_inclusive(is_stray) {
        body.extend_from_slice(&encoding.encode(piece.trim_end_matches(is_stray)).0);
        body.extend(piece.chars().next_back().and_then(stray_byte));
    }
    body
}

#[cfg(test)]
mod tests {
    use encoding_rs::GBK;

    use super::*;

    fn redacted(body: &[u8], encoding: &'static Encoding) -> Option<Vec<u8>> {
        redact_body(body, encoding, &"http://example.cn/".parse().unwrap())
    }

    #[test]
    fn a_stray_byte_hides_nothing_and_is_kept() {
        let spaced = "é 4111_1111_1111_1111, +44_20_7946_0958, müller@example.com".replace('_', "\u{a0}");
        for (text, expected, written_in, read_as) in [
            (spaced.as_str(), "é █, █, █", UTF_8, UTF_8),
            (&spaced, "é █, █, █", UTF_8, WINDOWS_1252),
            (&spaced, "é █, █, █", WINDOWS_1252, UTF_8),
            ("电话：13812345678", "电话：█", GBK, GBK),
        ] {
            let damaged = |text: &str| [&b"\xff "[..], &*written_in.encode(text).0, b" \xc3"].concat();
            let expected = damaged(&expected.replace('█', crate::personal::MARKER));
            assert_eq!(redacted(&damaged(text), read_as), Some(expected), "{written_in:?} as {read_as:?}");
        }
        assert_eq!(redacted(b"caf\xc3\xa9 \xff", UTF_8), None);
    }

    #[test]
    fn a_body_in_utf_16_is_redacted_even_if_it_is_cut_off() {
        let body: Vec<_> = "a@example.com ".encode_utf16().flat_map(u16::to_le_bytes).chain([b'x']).collect();
        assert_eq!(redacted(&body, UTF_16LE).unwrap(), "\u{feff}[redacted] \u{fffd}".as_bytes());
    }
}
