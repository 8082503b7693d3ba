//! Matching of `*` and `?`.

/// Patterns are tokens, not text, because `${*}` and the values of variables put literal stars in them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token {
    Literal(char),
    AnyOne,
    AnyRun,
}

pub(crate) const COLON: Token = Token::Literal(':');

impl Token {
    pub fn as_char(self) -> char {
        match self {
            Token::Literal(literal) => literal,
            Token::AnyOne => '?',
            Token::AnyRun => '*',
        }
    }
}

pub(crate) fn tokens(pattern: &str) -> impl Iterator<Item = Token> {
    pattern.chars().map(|character| match character {
        '*' => Token::AnyRun,
        '?' => Token::AnyOne,
        literal => Token::Literal(literal),
    })
}

/// Whether all of `text` fits `pattern`, in which `*` is any run of characters and `?` is any one.
///
/// Case-sensitive. Takes at most about `pattern.len() * text.len()` steps.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    matches(&tokens(pattern).collect::<Vec<_>>(), text)
}

pub(crate) fn matches(mut pattern: &[Token], text: &str) -> bool {
    let mut text = text.chars();
    // Only the latest star is retried: it can absorb whatever an earlier one could have.
    let mut after_star = None;
    loop {
        if let [Token::AnyRun, rest @ ..] = pattern {
            if rest.is_empty() {
                return true;
            }
            pattern = rest;
            after_star = Some((rest, text.clone()));
            continue;
        }
        match (pattern, text.next()) {
            (_, None) => return pattern.is_empty(),
            ([Token::AnyOne, rest @ ..], _) => pattern = rest,
            ([Token::Literal(wanted), rest @ ..], Some(found)) if *wanted == found => pattern = rest,
            _ => {
                let Some((retry_pattern, retry_text)) = &mut after_star else { return false };
                retry_text.next();
                (pattern, text) = (retry_pattern, retry_text.clone());
            }
        }
    }
}
