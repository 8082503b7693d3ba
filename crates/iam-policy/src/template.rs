//! Policy text that may hold variables: `${key}`, `${key, 'default'}` and the escapes `${*}`, `${?}`, `${$}`.

use std::borrow::Cow;

use crate::request::{Key, Lookup, Request};
use crate::truth::Truth;
use crate::wildcard::{self, COLON, Token};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Template {
    pub source: String,
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Piece {
    Text(Vec<Token>),
    Variable {
        key: Key,
        default: Option<String>,
    },
    /// Starts like a variable but is not one. What IAM makes of it is not documented.
    Malformed(String),
}

/// A template with a request's values filled in.
pub(crate) enum Expansion<'a> {
    Exact(Cow<'a, [Token]>),
    /// The value of `key` is not known. `widest` has a `*` in its place, so it fits all that the real pattern could.
    Partial {
        widest: Vec<Token>,
        key: &'a str,
    },
    /// A variable has neither a value nor a default, so nothing matches.
    Unset,
}

impl<'a> Expansion<'a> {
    pub fn test(&self, exact: impl FnOnce(&[Token]) -> Truth<'a>, may_fit: impl FnOnce(&[Token]) -> bool) -> Truth<'a> {
        match self {
            Expansion::Exact(pattern) => exact(pattern),
            Expansion::Partial { widest, key } if may_fit(widest) => Truth::Unknown(key),
            Expansion::Partial { .. } | Expansion::Unset => Truth::No,
        }
    }
}

impl Template {
    pub fn parse(source: &str, has_variables: bool) -> Template {
        let text = |text| Piece::Text(wildcard::tokens(text).collect());
        let mut pieces = Vec::new();
        let mut rest = source;
        while has_variables && let Some((before, opened)) = rest.split_once("${") {
            pieces.push(text(before));
            let (piece, after) = match opened.split_once('}') {
                Some((inside, after)) => (Piece::between_braces(inside), after),
                None => (Piece::Malformed(format!("${{{opened}")), ""),
            };
            pieces.push(piece);
            rest = after;
        }
        pieces.push(text(rest));
        Template { source: source.to_owned(), pieces }
    }

    pub fn expand<'a>(&'a self, request: &Request) -> Expansion<'a> {
        if let [Piece::Text(text)] = self.pieces.as_slice() {
            return Expansion::Exact(Cow::Borrowed(text));
        }
        let mut tokens = Vec::new();
        let mut first_unknown = None;
        for piece in &self.pieces {
            let unknown = match piece {
                Piece::Text(text) => {
                    tokens.extend(text);
                    continue;
                }
                Piece::Variable { key, default } => match (request.lookup(key), default) {
                    (Lookup::Values([value]), _) | (Lookup::Absent, Some(value)) => {
                        tokens.extend(value.chars().map(Token::Literal));
                        continue;
                    }
                    (Lookup::Absent, None) => return Expansion::Unset,
                    _ => &key.name,
                },
                Piece::Malformed(text) => text,
            };
            first_unknown.get_or_insert(unknown);
            tokens.push(Token::AnyRun);
        }
        match first_unknown {
            Some(key) => Expansion::Partial { widest: tokens, key },
            None => Expansion::Exact(Cow::Owned(tokens)),
        }
    }

    /// The text for a message: filled in where every variable is known, and otherwise as written.
    pub fn describe(&self, request: &Request) -> String {
        match self.expand(request) {
            Expansion::Exact(tokens) => tokens.iter().map(|token| token.as_char()).collect(),
            _ => self.source.clone(),
        }
    }

    /// How many colons come before the first variable, if there is one.
    pub fn colons_before_variable(&self) -> Option<usize> {
        let mut colons = 0;
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => colons += text.iter().filter(|token| **token == COLON).count(),
                _ => return Some(colons),
            }
        }
        None
    }
}

impl Piece {
    fn between_braces(inside: &str) -> Piece {
        if matches!(inside, "*" | "?" | "$") {
            return Piece::Text(inside.chars().map(Token::Literal).collect());
        }
        Piece::variable(inside).unwrap_or_else(|| Piece::Malformed(format!("${{{inside}}}")))
    }

    fn variable(inside: &str) -> Option<Piece> {
        let (key, default) = match inside.split_once(',') {
            Some((key, quoted)) => (key, Some(quoted.trim().strip_prefix('\'')?.strip_suffix('\'')?.to_owned())),
            None => (inside, None),
        };
        let key = key.trim();
        (!key.is_empty() && !key.contains("${")).then(|| Piece::Variable { key: Key::new(key), default })
    }
}
