//! The tokens of code that `syn` leaves unparsed, such as a macro's arguments, and the paths among them.

use syn::buffer::{Cursor, TokenBuffer};

use super::modules::Path;

pub enum Token {
    /// An identifier or a keyword.
    Word(String),
    Punct(char),
    /// The contents of a string literal.
    Text(String),
    /// What lies between a pair of brackets of any shape.
    Group(Vec<Token>),
    Other,
}

impl Token {
    pub fn is_word(&self, expected: &str) -> bool {
        matches!(self, Self::Word(word) if word == expected)
    }
}

/// Splits `code` into tokens, and drops its comments. Text that is not Rust has no tokens.
pub fn lex(code: &str) -> Vec<Token> {
    code.parse().map_or(Vec::new(), |stream| read(TokenBuffer::new2(stream).begin()))
}

fn read(mut cursor: Cursor<'_>) -> Vec<Token> {
    let mut tokens = Vec::new();
    while let Some((tree, rest)) = cursor.token_tree() {
        tokens.push(if let Some((inside, ..)) = cursor.any_group() {
            Token::Group(read(inside))
        } else if let Some((word, _)) = cursor.ident() {
            Token::Word(word.to_string().trim_start_matches("r#").into())
        } else if let Some((punct, _)) = cursor.punct() {
            Token::Punct(punct.as_char())
        } else if let Ok(text) = syn::parse2::<syn::LitStr>(tree.into()) {
            Token::Text(text.value())
        } else {
            Token::Other
        });
        cursor = rest;
    }
    tokens
}

/// Calls `visit` for each token at any depth, in order, with the slice from that token to the end of its group.
pub fn walk(tokens: &[Token], visit: &mut impl FnMut(&[Token])) {
    for (position, token) in tokens.iter().enumerate() {
        visit(&tokens[position..]);
        if let Token::Group(inside) = token {
            walk(inside, visit);
        }
    }
}

/// Finds every path at any depth, a lone word included. `a::{b, c}` gives `a::b` and `a::c`.
pub fn paths(tokens: &[Token]) -> Vec<Path> {
    let mut found = Vec::new();
    let mut path = Path::new();
    let mut rest = tokens;
    while let [token, after @ ..] = rest {
        rest = after;
        match token {
            Token::Word(word) => {
                path.push(word.clone());
                if let [Token::Punct(':'), Token::Punct(':'), after @ ..] = rest {
                    rest = after;
                    continue;
                }
            }
            Token::Group(inside) => {
                found.extend(paths(inside).into_iter().map(|end| [path.clone(), end].concat()));
                path.clear();
            }
            _ => {}
        }
        if !path.is_empty() {
            found.push(std::mem::take(&mut path));
        }
    }
    found
}
