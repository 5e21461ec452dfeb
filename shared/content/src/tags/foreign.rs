//! Whether a tag lies in SVG or MathML, where `/>` closes an element and none has raw text.

/// Inside these, tags are HTML again.
const HOLD_HTML: &[&str] = &["foreignobject", "desc", "title", "mi", "mo", "mn", "ms", "mtext"];
/// These end a drawing that was left open.
#[rustfmt::skip]
const ONLY_IN_HTML: &[&str] = &[
    "b", "big", "blockquote", "body", "br", "center", "code", "dd", "div", "dl", "dt", "em", "embed", "h1",
    "h2", "h3", "h4", "h5", "h6", "head", "hr", "i", "img", "li", "listing", "menu", "meta", "nobr", "ol",
    "p", "pre", "ruby", "s", "small", "span", "strong", "strike", "sub", "sup", "table", "tt", "u", "ul",
    "var",
];
/// Deeper elements are not counted, which bounds the work for an end tag.
const DEEPEST: usize = 64;

/// The names of the foreign elements that are open.
#[derive(Default)]
pub(super) struct Foreign<'a>(Vec<&'a str>);

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| other.eq_ignore_ascii_case(name))
}

impl<'a> Foreign<'a> {
    pub(super) fn is_open(&self) -> bool {
        !self.0.is_empty()
    }

    fn takes_html(&self) -> bool {
        self.0.last().is_none_or(|name| is_among(name, HOLD_HTML))
    }

    fn leave(&mut self) {
        while !self.takes_html() {
            self.0.pop();
        }
    }

    /// Returns whether the element is foreign.
    pub(super) fn start(&mut self, name: &'a str, closes_itself: impl FnOnce() -> bool) -> bool {
        if !self.takes_html() && is_among(name, ONLY_IN_HTML) {
            self.leave();
        }
        let is_foreign = !self.takes_html() || is_among(name, &["svg", "math"]);
        if is_foreign && self.0.len() < DEEPEST && !closes_itself() {
            self.0.push(name);
        }
        is_foreign
    }

    /// One that closes no foreign element is taken for that of an element around them.
    pub(super) fn end(&mut self, name: &str) {
        match self.0.iter().rposition(|open| open.eq_ignore_ascii_case(name)) {
            Some(at) => self.0.truncate(at),
            None => self.leave(),
        }
    }
}
