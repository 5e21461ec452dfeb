//! Numbered lines that end in LF, CRLF or CR, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::row::{NOT_UTF_8, refusal};

/// Of a longer line only this much is kept.
pub(super) const LONGEST_LINE: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Line {
    pub number: u64,
    pub text: String,
}

pub(super) struct Lines<'a> {
    from: BufReader<Box<dyn Read + 'a>>,
    returned: VecDeque<Line>,
    count: u64,
    after_return: bool,
}

impl<'a> Lines<'a> {
    /// The text is UTF-8 unless a BOM says otherwise.
    pub(super) fn open(from: impl Read + 'a) -> io::Result<Self> {
        let mut from = BufReader::new(from);
        let unpacked: Box<dyn Read> = match from.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(from)),
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return Err(refusal("it is a workbook or a zip file: save the sheet as CSV"));
            }
            _ => Box::new(from),
        };
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked);
        Ok(Self::over(Box::new(decoded), VecDeque::new()))
    }

    pub(super) fn of(lines: &[Line]) -> Self {
        Self::over(Box::new(io::empty()), lines.iter().cloned().collect())
    }

    fn over(from: Box<dyn Read + 'a>, returned: VecDeque<Line>) -> Self {
        Self { from: BufReader::with_capacity(64 << 10, from), returned, count: 0, after_return: false }
    }

    /// They come next, in this order.
    pub(super) fn put_back(&mut self, lines: impl DoubleEndedIterator<Item = Line>) {
        lines.rev().for_each(|line| self.returned.push_front(line));
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line>> {
        if let line @ Some(_) = self.returned.pop_front() {
            return Ok(line);
        }
        let Some(bytes) = self.next_bytes()? else { return Ok(None) };
        self.count += 1;
        let chunks = bytes.utf8_chunks();
        let text: String = chunks
            .flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { NOT_UTF_8 }])
            .collect();
        // Files that were joined have a BOM in the middle.
        let text = text.trim_start_matches('\u{feff}').into();
        Ok(Some(Line { number: self.count, text }))
    }

    fn next_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.from.fill_buf()?;
            let Some(&first) = buffer.first() else { return Ok(Some(line).filter(|line| !line.is_empty())) };
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                self.from.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.unwrap_or(buffer.len());
            line.extend(&buffer[..length.min(LONGEST_LINE - line.len())]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.from.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}
