//! Writes YAML that version 1.1 and 1.2 read alike. Our consumers use both, and they disagree on
//! bare words such as `no`, `1:30` and `0123`, so every string is quoted.

use std::fmt::Write as _;

use serde_json::Value;

/// The keys and the comment are our own text.
pub fn document(comment: Option<&str>, body: &Value) -> String {
    let comment = comment.into_iter().flat_map(str::lines).map(|line| format!("# {line}"));
    comment.chain(lines(body)).map(|line| line + "\n").collect()
}

fn lines(value: &Value) -> Vec<String> {
    let indented = |line: String| format!("  {line}");
    match value {
        Value::Object(entries) if is_block(value) => {
            let entry = |(key, value): (&String, &Value)| match is_block(value) {
                true => [format!("{key}:")]
                    .into_iter()
                    .chain(lines(value).into_iter().map(indented))
                    .collect(),
                false => vec![format!("{key}: {}", lines(value).concat())],
            };
            entries.iter().flat_map(entry).collect()
        }
        Value::Array(items) if is_block(value) => {
            let numbered = items.iter().flat_map(|item| lines(item).into_iter().enumerate());
            numbered
                .map(|(at, it)| if at == 0 { format!("- {it}") } else { indented(it) })
                .collect()
        }
        Value::String(text) => vec![quoted(text)],
        _ => vec![value.to_string()],
    }
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|it| !it.is_empty())
        || value.as_array().is_some_and(|it| !it.is_empty())
}

/// JSON's quoting is not enough: it leaves in characters that YAML forbids or takes for line ends.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let _ = match character {
            '"' | '\\' => write!(quoted, "\\{character}"),
            ' '..='~' => write!(quoted, "{character}"),
            _ if character.is_alphanumeric() => write!(quoted, "{character}"),
            '\0'..='\u{ffff}' => write!(quoted, "\\u{:04x}", u32::from(character)),
            _ => write!(quoted, "\\U{:08x}", u32::from(character)),
        };
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_is_read_back_as_it_was() {
        let texts =
            ["", "no", "1:30", "[::1]:2379", "a\"b\\c: #d\n- e", "\u{85}\u{2028}\u{7f}é密🔑"];
        let body = json!({"a": [{"b": texts, "c": {"d": 3}}, [true], []], "e": {}});
        let text = document(Some("two\nlines"), &body);
        assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), body, "{text}");
    }
}
