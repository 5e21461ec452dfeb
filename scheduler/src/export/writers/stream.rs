//! Bytes on their way to a file or to stdout.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

type Raw = Box<dyn Write + Send>;

pub(super) enum Stream {
    Plain(BufWriter<Raw>),
    Gzipped(Box<BufWriter<GzEncoder<Raw>>>),
}

impl Stream {
    pub(super) fn new(to: Raw, is_gzipped: bool) -> Self {
        match is_gzipped {
            true => Self::Gzipped(Box::new(BufWriter::new(GzEncoder::new(to, Compression::default())))),
            false => Self::Plain(BufWriter::new(to)),
        }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        match &mut self {
            Self::Plain(_) => Ok(()),
            Self::Gzipped(stream) => {
                stream.get_mut().try_finish().and_then(|()| stream.get_mut().get_mut().flush())
            }
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(stream) => stream,
            Self::Gzipped(stream) => stream,
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}
