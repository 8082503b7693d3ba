//! User data as a MIME archive. Karpenter's parser is Go's, which refuses several things that mail readers forgive.

use mailparse::{MailHeaderMap, ParsedMail};

use super::{Harm, UserData};

/// These characters need quotes in a parameter's value.
const NEED_QUOTES: &str = "()<>@,:\\/[]?= ";

pub fn is_mime(text: &str) -> bool {
    ["MIME-Version:", "Content-Type:"].iter().any(|start| text.trim_start().starts_with(start))
}

impl UserData {
    pub(super) fn read_mime(&mut self, text: &str, has_nodeadm: bool, if_broken: Harm) {
        let archive = match parse(text) {
            Ok(archive) => archive,
            Err(why) => return self.note(if_broken, format!("is not valid MIME: {why}")),
        };
        if archive.subparts.is_empty() {
            self.note(Harm::Ignored, "has no MIME part, as no line is the boundary that its header names");
        }
        let configs =
            archive.subparts.iter().filter(|part| has_nodeadm && part.ctype.mimetype == "application/node.eks.aws");
        for part in configs {
            let encoding = part.headers.get_first_value("Content-Transfer-Encoding");
            if encoding.is_none_or(|name| !name.eq_ignore_ascii_case("base64")) {
                part.get_body_raw().iter().for_each(|body| self.read_node_config(&String::from_utf8_lossy(body)));
            } else if if_broken == Harm::NoLaunch {
                // Under `Custom` the archive reaches the node whole.
                self.note(
                    Harm::NoJoin,
                    "has a NodeConfig in base64, which nodeadm cannot read: Karpenter drops the header that says so",
                );
            }
        }
    }
}

fn parse(text: &str) -> Result<ParsedMail<'_>, &'static str> {
    if text.starts_with(char::is_whitespace) {
        return Err("it begins with a blank line or a space");
    }
    if !has_headers(text.lines()) {
        return Err("no blank line follows its headers");
    }
    let archive = mailparse::parse_mail(text.as_bytes()).map_err(|_| "the headers of a part cannot be read")?;
    if !archive.ctype.mimetype.starts_with("multipart/") {
        return Err("its Content-Type is not multipart");
    }
    let boundary = archive
        .ctype
        .params
        .get("boundary")
        .filter(|name| !name.is_empty())
        .ok_or("its Content-Type names no boundary")?;
    let is_quoted = |header: String| header.contains(&format!("\"{boundary}\""));
    let needs_quotes = boundary.contains(|character| NEED_QUOTES.contains(character));
    if needs_quotes && !archive.headers.get_first_value("Content-Type").is_some_and(is_quoted) {
        return Err("its boundary needs quotes");
    }
    let (opening, closing) = (format!("--{boundary}"), format!("--{boundary}--"));
    let lines = Vec::from_iter(text.lines().take_while(|line| line.trim_end() != closing));
    let parts = Vec::from_iter(lines.split(|line| line.trim_end() == opening).skip(1));
    if !parts.iter().all(|part| has_headers(part.iter().copied())) {
        return Err("a part has no blank line between its headers and its content");
    }
    let is_closed = lines.len() < text.lines().count();
    // A last boundary without its two closing hyphens opens a part that never begins, which Go takes for the end.
    if !is_closed && parts.last().is_some_and(|part| part.iter().any(|line| line.is_empty())) {
        return Err("it does not end with its closing boundary");
    }
    Ok(archive)
}

/// Whether every line before the first blank one is a header, or continues one.
fn has_headers<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    lines.take_while(|line| !line.is_empty()).all(|line| line.contains(':') || line.starts_with([' ', '\t']))
}
