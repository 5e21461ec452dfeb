//! The parser, fed piece by piece, with a count of the steps that can grow as the square of a page.

use std::cell::Cell;

use ego_tree::NodeId;
use html5ever::TokenizerResult;
use html5ever::buffer_queue::BufferQueue;
use html5ever::tokenizer::{Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts};
use html5ever::tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts, TreeSink};
use scraper::{Html, HtmlTreeSink};

use crate::tags;

/// In bytes. The counts are brought up to date after each.
const PIECE: usize = 256;
/// Text has the open elements searched too, but far more cheaply than a tag.
const TEXTS_PER_TAG: usize = 8;

pub(super) struct MeteredParser<'a> {
    tokenizer: Tokenizer<CountingSink>,
    input: BufferQueue,
    text: &'a str,
    /// How much of `text` has been read.
    read: usize,
    /// A tag whose attributes are yet to be counted starts here or later.
    uncounted: usize,
    steps: usize,
    nodes: usize,
    attributes: usize,
}

impl<'a> MeteredParser<'a> {
    pub(super) fn new(text: &'a str, scripting_enabled: bool) -> Self {
        let options = TreeBuilderOpts { scripting_enabled, ..TreeBuilderOpts::default() };
        let builder = TreeBuilder::new(HtmlTreeSink::new(Html::new_document()), options);
        let sink = CountingSink { builder, tags: Cell::new(0), texts: Cell::new(0), merged: Cell::new(0) };
        let tokenizer = Tokenizer::new(sink, TokenizerOpts::default());
        Self {
            tokenizer,
            input: BufferQueue::default(),
            text,
            read: 0,
            uncounted: 0,
            steps: 0,
            nodes: 0,
            attributes: 0,
        }
    }

    /// Whether there was one left.
    pub(super) fn read_piece(&mut self) -> bool {
        let start = self.read;
        if start == self.text.len() {
            return false;
        }
        self.read = self.text.ceil_char_boundary(start + PIECE);
        self.input.push_back(self.text[start..self.read].into());
        // It pauses after each script.
        while !matches!(self.tokenizer.feed(&self.input), TokenizerResult::Done) {}
        let (tags, texts) = (self.tokenizer.sink.tags.take(), self.tokenizer.sink.texts.take());
        if tags + texts == 0 {
            self.count_long_tag();
        } else {
            self.uncounted = start;
            self.steps += self.depth() * (tags + texts.div_ceil(TEXTS_PER_TAG));
        }
        self.count_new_nodes();
        true
    }

    pub(super) fn steps(&self) -> usize {
        self.steps.saturating_add(pairs(self.tokenizer.sink.merged.get()))
    }

    pub(super) fn nodes_and_attributes(&self) -> usize {
        self.nodes + self.attributes
    }

    pub(super) fn finish(self) -> Html {
        self.tokenizer.end();
        self.tokenizer.sink.builder.sink.finish()
    }

    /// The elements that are open or may be opened again. A tag may have them all searched.
    fn depth(&self) -> usize {
        let count = ElementCount(Cell::new(0));
        self.tokenizer.sink.builder.trace_handles(&count);
        count.0.get()
    }

    /// A piece that ends no token may lie in a tag, each of whose attributes is compared with all before it.
    /// The tokenizer does not say where that tag starts, so each `<` since its last token is taken for it.
    fn count_long_tag(&mut self) {
        for (at, _) in self.text[self.uncounted..self.read].match_indices('<') {
            let (attributes, length) = tags::measure(&self.text[self.uncounted + at..]);
            self.steps = self.steps.saturating_add(pairs(attributes)).saturating_add(length);
        }
        self.uncounted = self.read;
    }

    fn count_new_nodes(&mut self) {
        let html = self.tokenizer.sink.builder.sink.0.borrow();
        let nodes = html.tree.values().len();
        let new = html.tree.values().rev().take(nodes - self.nodes);
        self.attributes +=
            new.filter_map(|node| node.as_element()).map(|element| element.attrs.len()).sum::<usize>();
        self.nodes = nodes;
    }
}

fn pairs(count: usize) -> usize {
    count.saturating_mul(count) / 2
}

/// Counts the tokens on their way to the tree.
struct CountingSink {
    builder: TreeBuilder<NodeId, HtmlTreeSink>,
    /// In this piece.
    tags: Cell<usize>,
    /// In this piece, with its comments.
    texts: Cell<usize>,
    /// The attributes of all `<html>` and `<body>` tags, which are sorted into one element each.
    merged: Cell<usize>,
}

impl TokenSink for CountingSink {
    type Handle = NodeId;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<NodeId> {
        match &token {
            Token::ParseError(_) => {}
            Token::TagToken(tag) => {
                self.tags.update(|tags| tags + 1);
                if matches!(&*tag.name, "html" | "body") {
                    self.merged.update(|merged| merged + tag.attrs.len());
                }
            }
            _ => self.texts.update(|texts| texts + 1),
        }
        self.builder.process_token(token, line)
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

struct ElementCount(Cell<usize>);

impl Tracer for ElementCount {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.update(|count| count + 1);
    }
}
