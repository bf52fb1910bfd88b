//! Writes YAML that version 1.1 and 1.2 read alike. Our consumers use both, and they disagree on
//! bare words such as `no`, `1:30` and `0123`, so every string is quoted.

use provision_engine::Failure;

use serde_json::Value;

struct Quoted<'a>(&'a Value);

impl serde::Serialize for Quoted<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => serde_saphyr::DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Quoted)),
            Value::Object(pairs) => {
                serializer.collect_map(pairs.iter().map(|(key, value)| (key, Quoted(value))))
            }
            other => other.serialize(serializer),
        }
    }
}

/// The keys and the comment are our own text.
pub fn document(comment: Option<&str>, body: &Value) -> Result<String, Failure> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false };
    let body = serde_saphyr::to_string_with_options(&Quoted(body), options).map_err(|cause| {
        Failure::bad_input(format!("cannot be written as YAML: {cause}"), "report this")
    })?;
    let comment = comment.into_iter().flat_map(str::lines).map(|line| format!("# {line}\n"));
    Ok(comment.chain([body]).collect())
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
        let text = document(Some("two\nlines"), &body).unwrap();
        assert!(!text.contains(['\u{85}', '\u{2028}', '\u{7f}']), "{text}");
        assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), body, "{text}");
    }
}
