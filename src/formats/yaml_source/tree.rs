//! The nodes of a YAML text, each with its place.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

const MAX_DEPTH: usize = 64;

pub struct Source<'a> {
    pub text: &'a str,
    pub documents: Vec<Node>,
    /// The text of each comment, by the offset at which its line starts.
    pub comments: BTreeMap<usize, String>,
}

pub struct Node {
    pub range: Range<usize>,
    /// Whether an alias repeats the node elsewhere, so that a change of it would show there too.
    pub is_aliased: bool,
    pub content: Content,
}

pub enum Content {
    /// No value at all, as after `resources:`.
    Empty,
    Scalar(String),
    Map {
        is_flow: bool,
        entries: Vec<(Node, Node)>,
    },
    List(Vec<Node>),
    /// A block of text that is YAML itself, such as an Argo CD Application's `values`.
    Embedded(Vec<Node>),
    Alias,
}

type Events<'a> = std::vec::IntoIter<(Event<'a>, Range<usize>)>;

struct Builder<'a, 's> {
    source: &'s mut Source<'a>,
    events: Events<'a>,
    aliased: HashSet<usize>,
}

impl<'a> Source<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut source = Self { text, documents: Vec::new(), comments: BTreeMap::new() };
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        source.documents = source.parse_part(start..text.len(), 0)?;
        Ok(source)
    }

    pub fn line_start(&self, offset: usize) -> usize {
        self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
    }

    pub fn line_number(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    fn parse_part(&mut self, part: Range<usize>, depth: usize) -> Result<Vec<Node>, String> {
        let (mut events, mut aliased) = (Vec::new(), HashSet::new());
        for parsed in Parser::new_from_str(self.text.get(part.clone()).unwrap_or_default()) {
            let (event, span) = parsed.map_err(|error| error.to_string())?;
            let range = span.byte_range().unwrap_or_default();
            let range = part.start + range.start..part.start + range.end;
            match event {
                Event::Comment(text, _) => _ = self.comments.insert(self.line_start(range.start), text.into()),
                Event::Alias(anchor) => {
                    aliased.insert(anchor);
                    events.push((event, range));
                }
                Event::Scalar(..)
                | Event::MappingStart(..)
                | Event::MappingEnd
                | Event::SequenceStart(..)
                | Event::SequenceEnd => {
                    events.push((event, range));
                }
                _ => {}
            }
        }
        Builder { source: self, events: events.into_iter(), aliased }
            .children(part.start, depth)
            .map(|(nodes, _)| nodes)
    }
}

impl Builder<'_, '_> {
    /// Reads nodes up to the end of their collection, and returns them with the offset at which that event ends.
    fn children(&mut self, start: usize, depth: usize) -> Result<(Vec<Node>, usize), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} levels"));
        }
        let mut nodes: Vec<Node> = Vec::new();
        while let Some((event, range)) = self.events.next() {
            let (anchor, (range, content)) = match event {
                Event::Scalar(text, style, anchor, _) => {
                    (anchor, self.scalar(&text, style, range, nodes.last().map_or(start, |last| last.range.end), depth))
                }
                Event::MappingStart(style, anchor, _) => {
                    let (range, children) = self.collection(style, range.start, depth)?;
                    let mut children = children.into_iter();
                    let entries = std::iter::from_fn(|| children.next().zip(children.next())).collect();
                    (anchor, (range, Content::Map { is_flow: style == StructureStyle::Flow, entries }))
                }
                Event::SequenceStart(style, anchor, _) => {
                    let (range, children) = self.collection(style, range.start, depth)?;
                    (anchor, (range, Content::List(children)))
                }
                Event::Alias(_) => (0, (range, Content::Alias)),
                _ => return Ok((nodes, range.end)),
            };
            nodes.push(Node { range, is_aliased: self.aliased.contains(&anchor), content });
        }
        Ok((nodes, start))
    }

    /// A block collection ends with its last value. Its closing event comes only at the next token, past any comments.
    fn collection(
        &mut self,
        style: StructureStyle,
        start: usize,
        depth: usize,
    ) -> Result<(Range<usize>, Vec<Node>), String> {
        let (children, closed_at) = self.children(start, depth + 1)?;
        let end = if style == StructureStyle::Flow {
            closed_at
        } else {
            children.last().map_or(start, |last| last.range.end)
        };
        Ok((start..end, children))
    }

    fn scalar(
        &mut self,
        value: &str,
        style: ScalarStyle,
        range: Range<usize>,
        after: usize,
        depth: usize,
    ) -> (Range<usize>, Content) {
        let written = self.source.text.get(range.clone()).unwrap_or_default().trim_end();
        let range = range.start..range.start + written.len();
        if style == ScalarStyle::Plain && ["", "~"].contains(&value) && written != "~" {
            return (after..after, Content::Empty);
        }
        if style == ScalarStyle::Literal {
            let header =
                if written.starts_with('|') { written.find('\n').map_or(written.len(), |end| end + 1) } else { 0 };
            let body = self.source.line_start(range.start + header)..range.end;
            if body.start > after
                && let Ok(documents) = self.source.parse_part(body, depth + 1)
                && documents.iter().any(|document| matches!(document.content, Content::Map { .. } | Content::List(_)))
            {
                return (range, Content::Embedded(documents));
            }
        }
        (range, Content::Scalar(value.into()))
    }
}

impl Node {
    pub fn as_str(&self) -> Option<&str> {
        if let Content::Scalar(text) = &self.content { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Empty)
            || self.as_str().is_some_and(|text| ["~", "null", "Null", "NULL"].contains(&text))
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Content::Map { entries, .. } = &self.content { entries } else { &[] }
    }

    /// Lists the items of a list, or the documents in a block of text.
    pub fn items(&self) -> &[Self] {
        if let Content::List(items) | Content::Embedded(items) = &self.content { items } else { &[] }
    }

    /// Finds a key and its value. Of a key that is given twice the last counts, as it does for kubectl.
    pub fn entry(&self, name: &str) -> Option<&(Self, Self)> {
        self.entries().iter().rfind(|(key, _)| key.as_str() == Some(name))
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.entry(name).map(|(_, value)| value)
    }

    /// Whether a change here would show elsewhere too, or the node takes values from elsewhere.
    pub fn is_shared(&self) -> bool {
        self.is_aliased || matches!(self.content, Content::Alias) || self.entry("<<").is_some()
    }
}
