//! How much each part of a page has to read.

use std::collections::HashMap;
use std::ops::AddAssign;

use ego_tree::NodeId;

use crate::view::{Node, Part, is_block, is_heading};

/// So much of each paragraph counts for nothing, which leaves nothing of labels and menu items.
const LABEL: usize = 20;

/// Lengths are in bytes other than white space, which gives a script with few letters to a word its due.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub text: usize,
    pub linked: usize,
    /// Sentences, code and rows of data.
    pub prose: usize,
    pub code: usize,
    /// The most prose that one element has in paragraphs of its own, as the body of an article does.
    pub body: usize,
    pub has_title: bool,
    /// The page calls it, or something in it, its main content.
    pub has_main: bool,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.text += other.text;
        self.linked += other.linked;
        self.prose += other.prose;
        self.code += other.code;
        self.body = self.body.max(other.body);
        self.has_title |= other.has_title;
        self.has_main |= other.has_main;
    }
}

pub(super) fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub(super) fn is_main(node: &Node<'_>) -> bool {
    node.tag() == "main" || node.attribute("role") == Some("main")
}

pub(super) fn is_article_body(node: &Node<'_>) -> bool {
    node.attribute("itemprop") == Some("articleBody")
}

/// Of a node and all that is in it, as they were when they were weighed.
pub(super) struct Weights(HashMap<NodeId, Weight>);

/// The text of one block, apart from the blocks in it.
#[derive(Default)]
struct Paragraph {
    plain: usize,
    linked: usize,
}

#[derive(Clone, Copy, Default)]
struct Place {
    in_link: bool,
    in_code: bool,
}

impl Weights {
    pub(super) fn under(root: &Node<'_>) -> Self {
        let mut weights = Self(HashMap::new());
        weights.weigh(root, Place::default(), &mut Paragraph::default());
        weights
    }

    pub(super) fn of(&self, node: &Node<'_>) -> Weight {
        self.0.get(&node.element.id()).copied().unwrap_or_default()
    }

    /// Of the outermost descendants that are picked.
    pub(super) fn sum(&self, root: &Node<'_>, is_picked: &impl Fn(&Node<'_>) -> bool) -> Weight {
        let mut sum = Weight::default();
        for child in root.children() {
            sum += if is_picked(child) { self.of(child) } else { self.sum(child, is_picked) };
        }
        sum
    }

    fn weigh(&mut self, node: &Node<'_>, place: Place, outer: &mut Paragraph) -> Weight {
        let tag = node.tag();
        let place =
            Place { in_link: place.in_link || leads_away(node), in_code: place.in_code || tag == "pre" };
        let mut own = Paragraph::default();
        let paragraph = if is_block(tag) { &mut own } else { outer };
        let mut weight = Weight {
            has_title: tag == "h1",
            has_main: is_main(node) || is_article_body(node),
            ..Weight::default()
        };
        let mut in_paragraphs = 0;
        for part in &node.parts {
            match part {
                Part::Node(child) => {
                    let inner = self.weigh(child, place, paragraph);
                    in_paragraphs += if child.tag() == "p" { inner.prose } else { 0 };
                    weight += inner;
                }
                Part::Text(text) => {
                    let length = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count();
                    let linked = if place.in_link && !place.in_code { length } else { 0 };
                    paragraph.plain += length - linked;
                    paragraph.linked += linked;
                    weight += Weight { text: length, linked, ..Weight::default() };
                }
            }
        }
        weight.body = weight.body.max(in_paragraphs);
        weight.code += if place.in_code { own.plain } else { 0 };
        weight.prose += match tag {
            _ if place.in_code => own.plain,
            _ if is_heading(tag) || own.linked > own.plain => 0,
            "tr" if node.children().count() > 1 => own.plain,
            _ => own.plain.saturating_sub(LABEL),
        };
        self.0.insert(node.element.id(), weight);
        weight
    }
}

/// A heading often links to itself.
fn leads_away(node: &Node<'_>) -> bool {
    node.tag() == "a"
        && node.attribute("href").is_some_and(|href| !(href.starts_with('#') && node.is_in_heading()))
}
