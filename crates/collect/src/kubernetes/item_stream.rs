//! Takes the items out of a JSON list while it arrives, so that only one is held at a time.

use serde::de::{DeserializeOwned, IgnoredAny};

pub const NOT_OF_THE_API: &str =
    "the reply is not what the Kubernetes API sends; is a proxy or a login page in the way?";
const OPENING: &[u8] = br#""items":"#;
/// Well above what etcd stores.
const MAX_ITEM_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct ItemStream {
    unread: Vec<u8>,
    stage: Stage,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    BeforeItems,
    InItems,
    Finished,
}

impl ItemStream {
    /// `each` gets None for an item that is not a `T`.
    pub fn feed<T: DeserializeOwned>(&mut self, chunk: &[u8], mut each: impl FnMut(Option<T>)) -> Result<(), String> {
        if self.stage == Stage::Finished {
            return Ok(());
        }
        self.unread.extend_from_slice(chunk);
        let mut rest = self.unread.as_slice();
        if self.stage == Stage::BeforeItems
            && let Some(at) = rest.windows(OPENING.len()).position(|window| window == OPENING)
        {
            (rest, self.stage) = (&rest[at + OPENING.len()..], Stage::InItems);
        }
        while self.stage == Stage::InItems {
            let text = match rest.trim_ascii_start() {
                [] => break,
                [b'[' | b',', text @ ..] if !text.trim_ascii_start().starts_with(b"]") => text,
                // The closing bracket, an empty list, or `null`.
                [b']' | b'[' | b'n', ..] => {
                    self.stage = Stage::Finished;
                    break;
                }
                _ => return Err(NOT_OF_THE_API.into()),
            };
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            // An item that does not parse is taken to be incomplete. If it stays so, the list never finishes.
            let Some(Ok(_)) = values.next() else { break };
            each(serde_json::from_slice(&text[..values.byte_offset()]).ok());
            rest = &text[values.byte_offset()..];
        }
        let taken = self.unread.len() - rest.len();
        self.unread.drain(..taken);
        if self.unread.len() > MAX_ITEM_BYTES { Err("an item is larger than 8 MiB".into()) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<(), String> {
        match self.stage {
            Stage::BeforeItems => Err(NOT_OF_THE_API.into()),
            Stage::InItems => Err("the reply was cut short".into()),
            Stage::Finished => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(list: &str, chunk_size: usize) -> Result<Vec<Option<Vec<f32>>>, String> {
        let (mut stream, mut items) = (ItemStream::default(), Vec::new());
        list.as_bytes().chunks(chunk_size).try_for_each(|chunk| stream.feed(chunk, |item| items.push(item)))?;
        stream.finish().map(|()| items)
    }

    #[test]
    fn the_items_are_the_same_wherever_the_reply_is_divided() {
        let list = r#"{"metadata":{},"items": [ [1.5],{"malformed":"]\""} , [-2e1] ],"kind":[3]}"#;
        for size in 1..list.len() {
            assert_eq!(items(list, size).unwrap(), [Some(vec![1.5]), None, Some(vec![-20.0])], "{size}");
            assert_eq!([items(r#"{"items":[]}"#, size), items(r#"{"items":null}"#, size)], [Ok(vec![]), Ok(vec![])]);
        }
    }

    #[test]
    fn a_cut_list_or_a_web_page_is_no_empty_list() {
        assert_eq!(items(r#"{"items":[[1],[2"#, 4).unwrap_err(), "the reply was cut short");
        assert_eq!(items("<html>Sign in</html>", 4).unwrap_err(), NOT_OF_THE_API);
    }
}
