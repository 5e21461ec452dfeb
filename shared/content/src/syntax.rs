//! A mistake in a selector, a path or a pattern, and its place.

pub(crate) struct Mistake {
    /// In bytes.
    offset: usize,
    why: String,
}

impl Mistake {
    pub(crate) fn at(offset: usize, why: impl ToString) -> Self {
        Self { offset, why: why.to_string() }
    }

    /// In a longer text, which has so many bytes before the part that was read.
    pub(crate) fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub(crate) fn words(&self, text: &str) -> String {
        let (before, rest) = text.split_at(text.floor_char_boundary(self.offset));
        match rest {
            "" => format!("at its end: {}", self.why),
            _ => format!("at character {}, `{rest:.20}`: {}", before.chars().count() + 1, self.why),
        }
    }
}
