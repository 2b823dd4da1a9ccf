//! Two idioms that make code hard to read. The checks go by tokens, so they see into macros and tests, and pass over
//! comments and strings.

use super::modules::Sources;
use super::tokens::{self, Token};

pub fn filters_that_ignore_their_item(sources: &Sources) -> Vec<String> {
    find(sources, "has .filter(|_| ..); write an if", |tokens| {
        let [Token::Punct('.'), method, Token::Group(arguments), ..] = tokens else { return false };
        // The closure may be `move |_|`, `|&_|` or `|_: &T|`, or have a name that starts with an underscore.
        let mut closure =
            arguments.iter().filter(|token| !token.is_word("move") && !matches!(token, Token::Punct('&')));
        method.is_word("filter")
            && matches!(closure.next(), Some(Token::Punct('|')))
            && matches!(closure.next(), Some(Token::Word(name)) if name.starts_with('_'))
    })
}

pub fn functions_called_of(sources: &Sources) -> Vec<String> {
    let complaint = "needs a name that says what it does, such as new, from_x or a verb";
    find(sources, complaint, |tokens| function_name(tokens) == Some("of"))
}

/// Names the file, and the last function to begin, at each place where `is_match` holds.
fn find(sources: &Sources, complaint: &str, is_match: impl Fn(&[Token]) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    for (file, text) in sources {
        let mut place = file.clone();
        tokens::walk(&tokens::lex(text), &mut |tokens| {
            if let Some(name) = function_name(tokens) {
                place = format!("{file}: fn {name}");
            }
            if is_match(tokens) {
                found.push(format!("{place} {complaint}"));
            }
        });
    }
    found
}

fn function_name(tokens: &[Token]) -> Option<&str> {
    match tokens {
        [keyword, Token::Word(name), ..] if keyword.is_word("fn") => Some(name),
        _ => None,
    }
}
