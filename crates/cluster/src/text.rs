//! Keeps text from logs, tags and names as text: free of secrets, of control characters and of shell syntax.

use std::{borrow::Cow, fmt::Display, sync::LazyLock};

use regex::Regex;

static SECRETS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let name = r"(?:secret|passw(?:or)?d|pwd|token|api[_-]?key|access[_-]?key|signature|credential)[a-z0-9_-]*";
    [
        (r"-----BEGIN [A-Z ]+-----(?s:.)*?(?:-----END [A-Z ]+-----|$)".into(), "[redacted]"),
        (r#"(?i-u:([a-z][a-z0-9+.-]*://))[^\s"]*?:[^\s"]*@"#.into(), "$1[redacted]@"),
        (r#"(?i-u:([a-z][a-z0-9+.-]*://))[^\s"/]+@"#.into(), "$1[redacted]@"),
        (r"(?-u:\b)(?:AKIA|ASIA)[A-Z0-9]{12,}".into(), "[redacted]"),
        (r"eyJ[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*){1,2}".into(), "[redacted]"),
        (r#"(?i-u:(authorization\\?["']?[:=] *\\?["']?[a-z]+) +)[^\s"']+"#.into(), "$1 [redacted]"),
        (r"(?-u:\b)(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk_live_|npm_|hvs\.)[A-Za-z0-9_-]{8,}".into(), "[redacted]"),
        (r#"(^|[\s"'=(])[A-Za-z0-9._-]+:[^\s"'@/]+@([A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+|:[0-9]+(?-u:\b)|\s|$))"#.into(), "$1[redacted]@$2"),
        (format!(r#"((?i-u:--[a-z-]*{name}) +["']?)[^\s"'-][^\s"']*"#), "$1[redacted]"),
        (r#"((?i-u:passw(?:or)?d|secret(?:_?(?:access_?)?key)?|api[_-]?key|sessiontoken):)[^\s"',;:\]]+(\]| [A-Z])"#.into(), "$1[redacted]$2"),
        (r"(?i-u:\b(bearer|basic) +[a-z0-9+/._=~-]{8,})".into(), "$1 [redacted]"),
        // `credentials: failed to ...` is prose, so a bare colon counts only after the name of a secret value.
        (format!(r#"((?i-u:{name})(?:\s*=|\\?["']\s*:)\s*(?:\\?["'])?)[^\s"'&,;\\]+"#), "$1[redacted]"),
        (
            r#"((?i-u:secret|[_-]token|\btoken): +["']?)[^\s"',;]{8,}"#
                .into(),
            "$1[redacted]",
        ),
        (r#"((?i-u:passw(?:or)?d|secret_?(?:access_?)?key|api[_-]?key|(?:session|access|auth)token): +["']?)[^\s"',;]+"#.into(), "$1[redacted]"),
        // Karpenter's errors about user data go on to quote it.
        (r"((?i-u:parsing custom user ?data|invalid UserData)).+".into(), "$1 [omitted]"),
        (r"(Encoded authorization failure message: )[A-Za-z0-9_-]+".into(), "$1[omitted]"),
    ]
    .into_iter()
    .map(|(pattern, replacement): (String, _)| (regex(&pattern), replacement))
    .collect()
});
static LONG_TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r"(^|[^A-Za-z0-9+/:._-])([A-Za-z0-9+/]{40,}={0,2})"));

/// For patterns written in this crate, each of which a test compiles.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a built-in pattern is valid")
}

pub const REDACTED: &str = "[redacted]";

/// For a setting that rules compare. Unlike [`quote`], it leaves a long generated name alone.
pub fn without_credentials(mut text: String) -> String {
    for (pattern, replacement) in SECRETS.iter() {
        if let Cow::Owned(changed) = pattern.replace_all(&text, *replacement) {
            text = changed;
        }
    }
    text
}

/// Text from the cluster, fit to store and show: on one line, redacted and at most `limit` bytes.
pub fn quote(text: &str, limit: usize) -> String {
    let text = without_credentials(one_line(text));
    let text = LONG_TOKEN.replace_all(&text, |found: &regex::Captures| {
        let token = &found[2];
        let mixed = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
            .iter()
            .all(|class| token.as_bytes().iter().any(class));
        format!("{}{}", &found[1], if mixed { "[redacted]" } else { token })
    });
    shorten(&text, limit)
}

/// A name or a setting that rules compare. It is not redacted, since a generated name can look like a secret.
pub fn plain(text: &str, limit: usize) -> String {
    shorten(&one_line(text), limit)
}

/// Control characters, and those that reorder text on screen, could forge output.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_unprintable(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// Cuts the middle out, since the end of a wrapped error is its cause. A word is cut only if it fills its half.
pub fn shorten(text: &str, limit: usize) -> String {
    const CUT: &str = " … ";
    if text.len() <= limit {
        return text.to_owned();
    }
    let room = limit.saturating_sub(CUT.len());
    let head = text.floor_char_boundary(room / 3);
    let tail = text.ceil_char_boundary(text.len() - (room - room / 3));
    let head = if text[head..].starts_with(' ') { head } else { text[..head].rfind(' ').unwrap_or(head) };
    let next_word = || text[tail..].trim_end().find(' ').map_or(tail, |space| tail + space + 1);
    let tail = if text[..tail].ends_with(' ') { tail } else { next_word() };
    format!("{}{CUT}{}", &text[..head], &text[tail..])
}

pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_unprintable(c) { ' ' } else { c }).collect()
}

/// One shell word.
pub fn word(text: &str) -> String {
    let text = printable(text);
    // shlex would also quote the `=` and `,` that fill AWS commands and mean nothing in an argument.
    if !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./:=,@+".contains(&b)) {
        return text;
    }
    if !text.contains('\'') {
        return format!("'{text}'");
    }
    shlex::try_quote(&text).map(Cow::into_owned).unwrap_or_default()
}

/// `a`, `a and b`, or `a, b, c and 2 more`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > most {
        let more = format!("{} more", items.len() - most);
        items.truncate(most);
        items.push(more);
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Without repeats, in the order of first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_redacted() {
        for line in [
            "proxyconnect tcp: http://bob:hunter2secret@proxy.internal:3128",
            "via https://bob:pa/ss@hunter2secret@proxy.internal",
            "key AKIAHUNTER2SECRET0000 is invalid",
            "Authorization: Bearer hunter2secret",
            "AWS_SECRET_ACCESS_KEY=hunter2secret",
            r#"{"password": "hunter2secret"}"#,
            r#"body {\"SessionToken\":\"hunter2secret\"}"#,
            "password: hunter2secret",
            r#"password = "hunter2secret""#,
            "login --password hunter2secret",
            "{'password': 'hunter2secret'}",
            "map[Password:hunter2secret User:bob]",
            "SessionToken: hunter2secret",
            "secret_key: hunter2secret",
            "with ghp_hunter2secret0123456789",
            "Authorization: token hunter2secret",
            "via bob:hunter2secret@proxy.internal:3128",
            "invalid UserData toml: 1| hunter2secret",
            "GET /?X-Amz-Security-Token=hunter2secret&a=b",
            "jwt eyJhbGciOiJSUzI1NiJ9.hunter2secret.c2ln",
            "with wJalrXUtnFEMI/K7MDENG/bPxRfihunter2secret0 inside",
            "-----BEGIN PRIVATE KEY-----\nhunter2secret\n-----END PRIVATE KEY-----",
        ] {
            let quoted = quote(line, 500).to_lowercase();
            assert!(!quoted.contains("hunter2secret"), "{quoted}");
        }
    }

    #[test]
    fn evidence_survives_redaction() {
        for line in [
            "get credentials: failed to refresh cached credentials, no EC2 IMDS role found",
            "InvalidIdentityToken: Incorrect token audience",
            "pulling controller:1.0.2@sha256:ddd24d756cb3 for the alias al2023@latest",
            "User: arn:aws:sts::111122223333:assumed-role/KarpenterController20240527081538529900000002/\
             1718000000000000000",
            "Failed to pull \
             public.ecr.aws/karpenter/controller:1.0.2@sha256:\
             ddd24d756cb324cf8f91f2274621646f83d6121ed6856312ca672a5f78c57174",
            "Post \"https://sts.us-west-2.amazonaws.com/\": dial tcp 52.94.1.1:443: i/o timeout",
        ] {
            assert_eq!(quote(line, 500), line);
        }
    }

    #[test]
    fn a_word_stays_one_word() {
        for text in ["a b", "$(reboot)", "it's", "`x`;y", "\"", "", "*", "a=b,c", "!!", "it's $HOME"] {
            assert_eq!(shlex::split(&word(text)), Some(vec![text.to_owned()]));
        }
        assert_eq!(word("a\nb\u{1b}"), "'a b '");
    }

    #[test]
    fn shortening_keeps_both_ends_and_the_limit() {
        let short = shorten(&format!("start {} end", "é".repeat(500)), 60);
        assert!(short.len() <= 60 && short.starts_with("start") && short.ends_with("end"), "{short}");
    }

    #[test]
    fn lists_say_what_was_left_out() {
        assert_eq!(list(["a"], 2), "a");
        assert_eq!(list(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }

    #[test]
    fn shortening_leaves_whole_words() {
        let text = "You are not authorized to perform this operation, because no policy of the rôle allows it";
        for limit in 30..text.len() {
            let short = shorten(text, limit);
            let is_whole = |word| word == "…" || text.split(' ').any(|whole| whole == word);
            assert!(short.len() <= limit && short.split(' ').all(is_whole), "{short}");
        }
    }
}
