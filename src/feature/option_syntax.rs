//! The `key=value:key=value` grammar of model and feature specifications.
//!
//! Only the first `=` splits an item. Keys accept the escapes `\:`, `\=`, `\.` and `\\`. In a value a
//! backslash is literal, except that consecutive backslashes before `:`, `=` or the end of the text are
//! escapes.

/// One `key` or `key=value`.
#[derive(Debug, Default, PartialEq)]
pub struct OptionItem {
    pub key: String,
    /// The byte index of the first unescaped dot in `key`.
    pub dot_index: Option<usize>,
    pub value: Option<String>,
}

/// Whether a colon between `before` and `after` follows a drive letter.
fn is_drive_colon(before: &str, after: &str) -> bool {
    matches!(before.as_bytes(), [letter] if letter.is_ascii_alphabetic()) && after.starts_with(['\\', '/'])
}

pub fn parse_items(text: &str) -> Vec<OptionItem> {
    let (mut items, mut item) = (Vec::new(), OptionItem::default());
    let mut chars = text.chars();
    while let Some(character) = chars.next() {
        let remainder = chars.as_str();
        match (character, &mut item.value) {
            (':', value) if !is_drive_colon(value.as_ref().unwrap_or(&item.key), remainder) => {
                items.push(std::mem::take(&mut item));
            }
            ('\\', Some(value)) => {
                let after_backslashes = remainder.trim_start_matches('\\');
                let backslash_count = 1 + remainder.len() - after_backslashes.len();
                chars = after_backslashes.chars();
                let is_escape_sequence =
                    after_backslashes.is_empty() || after_backslashes.starts_with([':', '=']);
                value.extend(std::iter::repeat_n(
                    '\\',
                    if is_escape_sequence { backslash_count / 2 } else { backslash_count },
                ));
                if is_escape_sequence && backslash_count % 2 == 1 {
                    value.push(chars.next().unwrap_or('\\'));
                }
            }
            (_, Some(value)) => value.push(character),
            ('\\', None) if remainder.starts_with([':', '=', '.', '\\']) => item.key.extend(chars.next()),
            ('=', value) => *value = Some(String::new()),
            (_, None) => {
                item.dot_index = item.dot_index.or((character == '.').then_some(item.key.len()));
                item.key.push(character);
            }
        }
    }
    items.push(item);
    items
}

/// Escapes `value`, so that [`parse_items`] returns it unchanged, unless the next item's key starts with a slash.
pub fn escape_value(value: &str) -> String {
    let escape_segment = |segment: &str| {
        let text = segment.trim_end_matches([':', '=']);
        let trailing_backslashes = &text[text.trim_end_matches('\\').len()..];
        let separator = &segment[text.len()..];
        format!("{text}{trailing_backslashes}{}{separator}", if separator.is_empty() { "" } else { "\\" })
    };
    value.split_inclusive([':', '=']).map(escape_segment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_and_format(text: &str) -> Vec<String> {
        let format_item = |item: OptionItem| {
            item.value.map_or(item.key.clone(), |value| format!("{} -> {value}", item.key))
        };
        parse_items(text).into_iter().map(format_item).collect()
    }

    #[test]
    fn only_the_first_equals_sign_splits() {
        assert_eq!(parse_and_format("path=a=b.json:disable_clip"), ["path -> a=b.json", "disable_clip"]);
    }

    #[test]
    fn backslashes_are_literal_unless_before_a_separator() {
        assert_eq!(parse_and_format(r"path=v1\:own.json"), ["path -> v1:own.json"]);
        assert_eq!(parse_and_format(r"path=\\host\share\m.json"), [r"path -> \\host\share\m.json"]);
        assert_eq!(parse_and_format(r"path=dir\\:name=x\"), [r"path -> dir\", r"name -> x\"]);
    }

    #[test]
    fn an_escaped_value_parses_to_itself() {
        for value in ["", "a", "a:b=c", "::", r"C:\m.json", r"a\", r"a\\:b", r"\=\b\", "x:/y"] {
            let text = format!("path={}:name=n", escape_value(value));
            assert_eq!(parse_and_format(&text), [format!("path -> {value}"), "name -> n".into()]);
        }
    }

    #[test]
    fn drive_letters_keep_their_colon() {
        assert_eq!(parse_and_format(r"path=C:\m.json:name=a:b"), [r"path -> C:\m.json", "name -> a", "b"]);
        assert_eq!(parse_and_format("D:/m.json"), ["D:/m.json"]);
    }

    #[test]
    fn escaped_dot_is_not_an_extractor_separator() {
        assert_eq!(
            parse_items(r"a\.b.c=1"),
            [OptionItem { key: "a.b.c".into(), dot_index: Some(3), value: Some("1".into()) }]
        );
    }
}
