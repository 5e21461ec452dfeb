//! Plain text: a line for each block, and code as it was laid out.

use crate::code;
use crate::view::{Node, Part, is_block};

/// Whether it would run into the number before it, as in 2<sup>31</sup>.
pub(crate) fn is_power(before: &str, node: &Node<'_>) -> bool {
    let starts_a_number =
        |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || "-−n".contains(c)) && text != "nd";
    node.tag() == "sup"
        && before.ends_with(|c: char| c.is_ascii_digit())
        && node.element.text().next().is_some_and(starts_a_number)
}

pub(crate) fn lines(node: &Node<'_>) -> String {
    Writer { text: String::new(), is_value: false }.finish(node)
}

/// On one line, as the value of a field.
pub(crate) fn words(node: &Node<'_>) -> String {
    one_line(&Writer { text: String::new(), is_value: true }.finish(node))
}

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

struct Writer {
    text: String,
    /// A price's raised cents are no power.
    is_value: bool,
}

impl Writer {
    fn finish(mut self, node: &Node<'_>) -> String {
        self.node(node);
        self.text.truncate(self.text.trim_end().len());
        self.text
    }

    fn space(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with([' ', '\n']) {
            self.text.push(' ');
        }
    }

    fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end().len());
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    fn node(&mut self, node: &Node<'_>) {
        let edge = |writer: &mut Self| match node.tag() {
            "td" | "th" | "button" => writer.space(),
            tag if tag == "br" || is_block(tag) => writer.end_line(),
            _ => {}
        };
        edge(self);
        if !self.is_value && is_power(&self.text, node) {
            self.text.push('^');
        }
        match code::block(node) {
            Some(block) => self.text.push_str(&block.text),
            None => node.parts.iter().for_each(|part| self.part(part)),
        }
        edge(self);
    }

    fn part(&mut self, part: &Part<'_>) {
        match part {
            Part::Node(node) => self.node(node),
            Part::Text(text) => {
                for (number, word) in text.split(char::is_whitespace).enumerate() {
                    if number > 0 {
                        self.space();
                    }
                    self.text.push_str(word);
                }
            }
        }
    }
}
