//! The edits that a page shows, made in a file's text.

/// Each top-level key of `yaml` replaces the one in `text`, or is added.
pub fn set_keys(text: &str, yaml: &str) -> String {
    fn key(line: &str) -> Option<&str> {
        line.split(':').next().filter(|key| key.starts_with(char::is_alphabetic))
    }
    let keys = Vec::from_iter(yaml.lines().filter_map(key));
    let mut is_replaced = false;
    let kept = text.split_inclusive('\n').filter(|line| {
        is_replaced = key(line).map_or(is_replaced, |key| keys.contains(&key));
        !is_replaced
    });
    kept.chain([yaml]).collect()
}

#[track_caller]
pub fn patch(text: &str, diff: &str) -> String {
    let without = |mark| -> String {
        let lines = diff.split_inclusive('\n').filter(|line| !line.starts_with(mark));
        lines.map(|line| &line[1..]).collect()
    };
    let (old, new) = (without('+'), without('-'));
    assert_eq!(text.matches(&old).count(), 1, "this has no one place:\n{diff}\nin:\n{text}");
    text.replace(&old, &new)
}
