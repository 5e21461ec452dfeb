//! The few tags of a page that matter to a crawl, as they were written.

use std::convert::Infallible;

use encoding_rs::Encoding;
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use mosey_shared::job::OfferKind;

use crate::wishes;

#[derive(Default)]
pub(super) struct Marks {
    pub title: Option<String>,
    pub charset: Option<&'static Encoding>,
    pub base: Option<String>,
    pub hrefs: Vec<String>,
    /// Those of `hrefs` with `rel=next`.
    pub next: Vec<String>,
    pub offers: Vec<(OfferKind, String)>,
    /// The `name` or `itemprop` of each `meta`, and its content.
    pub metas: Vec<(String, String)>,
    pub json_ld: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Tag {
    Anchor,
    Frame,
    Link,
    Base,
    Meta,
    Title,
    Script,
    #[default]
    Other,
}

#[derive(Clone, Copy)]
enum Attribute {
    /// `href` or `src`, whichever the tag uses, or a `meta`'s `content`.
    Value,
    /// `rel` or `http-equiv`.
    Purpose,
    /// `type`, or a `meta`'s `name` or `itemprop`.
    Kind,
    Charset,
}

#[derive(Default)]
struct Reader {
    marks: Marks,
    tag: Tag,
    attributes: [Option<String>; 4],
    reading: Option<Attribute>,
    /// The tag whose text is wanted.
    inside: Tag,
}

impl Marks {
    /// Unless `whole`, it stops at the body once it has a title.
    pub(super) fn of(text: &str, whole: bool) -> Self {
        let mut reader = Reader::default();
        let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
            let head_has_ended = matches!(event, CallbackEvent::OpenStartTag { name: b"body" });
            reader.take(event);
            (head_has_ended && !whole && reader.marks.title.is_some()).then_some(())
        });
        emitter.naively_switch_states(true);
        let _: Option<Result<(), Infallible>> = Tokenizer::new_with_emitter(text, emitter).next();
        reader.marks
    }
}

impl Reader {
    fn take(&mut self, event: CallbackEvent<'_>) {
        match event {
            CallbackEvent::OpenStartTag { name } => {
                self.attributes = Default::default();
                self.tag = match name {
                    b"a" | b"area" => Tag::Anchor,
                    b"frame" | b"iframe" => Tag::Frame,
                    b"link" => Tag::Link,
                    b"base" => Tag::Base,
                    b"meta" => Tag::Meta,
                    b"title" => Tag::Title,
                    b"script" => Tag::Script,
                    _ => Tag::Other,
                };
            }
            CallbackEvent::AttributeName { name } => {
                let attribute = match (self.tag, name) {
                    (Tag::Anchor | Tag::Link | Tag::Base, b"href")
                    | (Tag::Frame, b"src")
                    | (Tag::Meta, b"content") => Some(Attribute::Value),
                    (Tag::Anchor | Tag::Link, b"rel") | (Tag::Meta, b"http-equiv") => {
                        Some(Attribute::Purpose)
                    }
                    (Tag::Link | Tag::Script, b"type") | (Tag::Meta, b"name" | b"itemprop") => {
                        Some(Attribute::Kind)
                    }
                    (Tag::Meta, b"charset") => Some(Attribute::Charset),
                    _ => None,
                };
                // Of an attribute that is repeated, the first counts.
                self.reading = attribute.filter(|attribute| self.attributes[*attribute as usize].is_none());
            }
            CallbackEvent::AttributeValue { value } => {
                if let Some(attribute) = self.reading.take() {
                    self.attributes[attribute as usize] = Some(String::from_utf8_lossy(value).into());
                }
            }
            CallbackEvent::CloseStartTag { .. } => self.close_start_tag(),
            CallbackEvent::String { value } => {
                let text = match self.inside {
                    Tag::Title => Some(self.marks.title.get_or_insert_default()),
                    Tag::Script => self.marks.json_ld.last_mut(),
                    _ => None,
                };
                text.into_iter().for_each(|text| text.push_str(&String::from_utf8_lossy(value)));
            }
            CallbackEvent::EndTag { .. } => (self.inside, self.tag) = (Tag::Other, Tag::Other),
            _ => {}
        }
    }

    fn close_start_tag(&mut self) {
        let (marks, [value, purpose, kind, charset]) =
            (&mut self.marks, std::mem::take(&mut self.attributes));
        let purpose = purpose.unwrap_or_default();
        let is_for = |wanted: &str| purpose.split_whitespace().any(|word| word.eq_ignore_ascii_case(wanted));
        match self.tag {
            Tag::Anchor | Tag::Link if is_for("next") => {
                marks.next.extend(value.clone());
                marks.hrefs.extend(value);
            }
            Tag::Anchor | Tag::Frame => marks.hrefs.extend(value),
            Tag::Link if is_for("prev") => marks.hrefs.extend(value),
            Tag::Link => marks.offers.extend(wishes::offer(&purpose, &kind.unwrap_or_default()).zip(value)),
            Tag::Base if marks.base.is_none() => marks.base = value,
            Tag::Meta if is_for("refresh") => {
                marks.hrefs.extend(value.as_deref().and_then(refresh_target).map(String::from))
            }
            Tag::Meta if kind.is_some() && charset.is_none() && purpose.is_empty() => {
                marks.metas.extend(kind.zip(value))
            }
            Tag::Meta if marks.charset.is_none() => {
                let in_content =
                    value.filter(|_| is_for("content-type")).map(|text| text.to_ascii_lowercase());
                let label = charset
                    .as_deref()
                    .or_else(|| in_content.as_deref()?.split_once("charset=").map(|(_, label)| label));
                let label = label.map(|label| label.trim_matches(['"', '\'', ';', ' ']).as_bytes());
                // A page that could be read this far is not in UTF-16, whatever it says.
                marks.charset = label.and_then(Encoding::for_label).map(Encoding::output_encoding);
            }
            Tag::Title if marks.title.is_none() => self.inside = Tag::Title,
            Tag::Script
                if kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/ld+json")) =>
            {
                marks.json_ld.push(String::new());
                self.inside = Tag::Script;
            }
            _ => {}
        }
    }
}

/// The URL in `5; url='next.html'`.
fn refresh_target(content: &str) -> Option<&str> {
    let target = content.split_once([';', ','])?.1.trim();
    let named = target.split_once('=').filter(|(name, _)| name.trim_end().eq_ignore_ascii_case("url"));
    Some(named.map_or(target, |(_, value)| value.trim_start()).trim_matches(['"', '\'']))
}
