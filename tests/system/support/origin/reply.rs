//! What a script tells the origin to send.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

/// A delay, in seconds, that outlasts any test.
pub(crate) const FOREVER: f64 = 86_400.0;

#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
    pub(super) delay: Duration,
    pub(super) framing: Framing,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Framing {
    #[default]
    Length,
    Chunked,
    /// The body again and again, with this pause between. HTTP/1.1 only.
    Endless(Duration),
    /// The body is all that is sent.
    Raw {
        close: bool,
    },
}

impl Reply {
    /// The body of [`Self::page`].
    pub(crate) const PAGE: &str = "<!doctype html><title>A page</title>";

    pub(super) const HTTP_1_1_REQUIRED: u16 = 13;

    pub(crate) fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub(crate) fn of(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }.header("content-type", content_type)
    }

    pub(crate) fn text(body: &str) -> Self {
        Self::of("text/plain", body)
    }

    pub(crate) fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::of("text/html", body)
    }

    pub(crate) fn page() -> Self {
        Self::html(Self::PAGE)
    }

    pub(crate) fn links(targets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let anchors = targets.into_iter().map(|target| format!(r#"<a href="{}">link</a>"#, target.as_ref()));
        Self::html(Self::PAGE.to_owned() + &anchors.collect::<String>())
    }

    /// Page `number` of a binary tree of `size` pages, each of which also links back to the root.
    pub(crate) fn tree(number: usize, size: usize) -> Self {
        Self::links([2 * number + 1, 2 * number + 2, 0].iter().filter(|&&n| n < size).map(usize::to_string))
    }

    /// A 206 with the start of a body of `total` bytes.
    pub(crate) fn part(content_type: &str, start: &str, total: usize) -> Self {
        let range = format!("bytes 0-{}/{total}", start.len() - 1);
        Self { status: 206, ..Self::of(content_type, start) }.header("content-range", &range)
    }

    pub(crate) fn redirect(status: u16, location: &str) -> Self {
        Self::status(status).header("location", location)
    }

    /// These bytes in place of a reply, and then the connection closes. HTTP/1.1 only.
    pub(crate) fn raw(bytes: &str) -> Self {
        Self { body: bytes.into(), framing: Framing::Raw { close: true }, ..Self::status(0) }
    }

    /// These bytes in place of a reply, and then silence. HTTP/1.1 only.
    pub(crate) fn stalled(bytes: &str) -> Self {
        Self { framing: Framing::Raw { close: false }, ..Self::raw(bytes) }
    }

    /// The stream is reset with this error code. HTTP/2 only.
    pub(crate) fn http1_required() -> Self {
        Self::status(Self::HTTP_1_1_REQUIRED)
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub(crate) fn after(self, seconds: f64) -> Self {
        Self { delay: Duration::from_secs_f64(seconds), ..self }
    }

    pub(crate) fn chunked(self) -> Self {
        Self { framing: Framing::Chunked, ..self }
    }

    pub(crate) fn endless(self, pause: f64) -> Self {
        Self { framing: Framing::Endless(Duration::from_secs_f64(pause)), ..self }
    }

    pub(crate) fn followed_by(mut self, other: Self) -> Self {
        self.body.extend(other.body);
        self
    }

    pub(crate) fn gzipped(self) -> Self {
        self.packed().header("content-encoding", "gzip")
    }

    /// As a `.gz` file is sent.
    pub(crate) fn packed(self) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&self.body).unwrap();
        Self { body: encoder.finish().unwrap(), ..self }
    }
}
