//! YAML as it is written. The parser gives the place of each value in the text, and an edit replaces only those bytes,
//! so comments, order, quoting and line endings stay as they are.

mod edit;
mod tree;

pub use self::edit::{Editor, Patch};
pub use self::tree::{Content, Node, Source};
