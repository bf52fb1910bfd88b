//! Strict YAML, with the parser's complaints put into the user's terms.

use provision_spec::nearest;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error as YamlError, Location, MessageFormatter, Options, UserMessageFormatter};

use super::{Document, Span};
use crate::Error;

/// What a secret's deserializer says about anything but a reference.
pub const INLINE_SECRET: &str = "this must say where a secret is kept, not hold one";

/// The same about a mapping where text would do too.
pub const NOT_A_REFERENCE: &str = "this is neither text nor a reference to a secret";

impl Document {
    pub fn parse<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, Error> {
        self.read(Self::schema::<T>)
    }

    /// `schema` says where a misplaced key belongs.
    pub(super) fn read<T: DeserializeOwned>(&self, schema: fn() -> Value) -> Result<T, Error> {
        let is_blank = |line: &str| matches!(line.trim().chars().next(), None | Some('#'));
        if self.text.lines().all(|line| is_blank(line) || line.trim() == "---") {
            let hint = "check that this is the right file, and that it was saved";
            return Err(Error::in_file(&self.name, "the file is empty", hint));
        }
        serde_saphyr::from_str_with_options(&self.text, options()).or_else(|error| {
            // A stray `---` at either end makes a second document, but an empty one.
            if matches!(error.original_error(), YamlError::MultipleDocuments { .. })
                && let Ok(all) = serde_saphyr::from_multiple_with_options(&self.text, options())
                && let Ok([only]) = <[T; 1]>::try_from(all)
            {
                return Ok(only);
            }
            let at = error.location().map_or(0..0, |location| self.find(&location));
            let (file, at) = self.origin(&at);
            Err(file.explain(&error, at.clone(), schema))
        })
    }

    /// The JSON Schema of a document's type, in the draft that editors know best.
    pub fn schema<T: JsonSchema>() -> Value {
        let mut settings = schemars::generate::SchemaSettings::draft07();
        settings.inline_subschemas = true;
        settings.into_generator().into_root_schema_for::<T>().to_value()
    }

    fn explain(&self, error: &YamlError, at: Span, schema: fn() -> Value) -> Error {
        let subject = self.key_before(&at).map_or("this".to_owned(), |key| format!("`{key}`"));
        let empty = (format!("{subject} has no value"), "give it one, or remove it".into());
        let (cause, hint): (String, String) = match error.original_error() {
            YamlError::SerdeUnknownField { field, expected, .. } => {
                return self.unknown_key(&at, field, expected, &schema());
            }
            YamlError::SerdeMissingField { field, .. } => (
                format!("the key `{field}` is missing"),
                format!("add `{field}` here, or check its indentation"),
            ),
            YamlError::DuplicateMappingKey { key, .. } => (
                format!("the key `{}` is given twice", key.as_deref().unwrap_or_default()),
                "keep one; if it starts a new list item, put `- ` before it".into(),
            ),
            YamlError::NullIntoString { .. } => empty,
            YamlError::SerdeInvalidType { unexpected, .. } if unexpected == "unit value" => empty,
            YamlError::Unexpected { expected, .. } => {
                let (shape, hint) = shape(expected);
                (format!("{subject} must be {shape}"), hint.into())
            }
            YamlError::Message { msg, .. } if msg == INLINE_SECRET => {
                let hint = "write `{env: VARIABLE}` or `{file: PATH}`";
                return self.error_up_to(at.start, &at, INLINE_SECRET, hint);
            }
            YamlError::Message { msg, .. } if msg == NOT_A_REFERENCE => {
                let hint = "put text that starts with `{` in quotes; for a secret, write `{env: VARIABLE}` or `{file: PATH}`";
                return self.error_up_to(at.start, &at, NOT_A_REFERENCE, hint);
            }
            YamlError::UnknownAnchor { .. } => (
                "this alias has no anchor before it".into(),
                "mark a value with `&name` first, or quote this one if the `*` is part of it"
                    .into(),
            ),
            YamlError::UnsupportedTag { .. } => (
                "YAML tags, which start with `!`, are not supported".into(),
                "quote the value; for a secret, write `{env: VARIABLE}` or `{file: PATH}`".into(),
            ),
            YamlError::MultipleDocuments { .. } => (
                "the file holds more than one YAML document".into(),
                "remove the `---` line, or give each document a file of its own".into(),
            ),
            YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
                ("the YAML is nested too deeply".into(), "write it with fewer levels".into())
            }
            YamlError::Budget { .. }
            | YamlError::AliasReplayLimitExceeded { .. }
            | YamlError::AliasReplayStackDepthExceeded { .. } => (
                "the YAML expands to too many values".into(),
                "write it with fewer values and aliases".into(),
            ),
            other => (
                format!("invalid YAML: {}", UserMessageFormatter.format_message(other)),
                "check the indentation (spaces, not tabs), brackets and quotes up to here".into(),
            ),
        };
        self.error(&at, cause, hint)
    }

    fn unknown_key(&self, at: &Span, key: &str, expected: &[&str], schema: &Value) -> Error {
        let mut homes = Vec::new();
        find_homes(schema, key, "", &mut homes);
        let hint = if homes.is_empty() {
            suggest(key, expected, "the keys here are")
        } else {
            format!("`{key}` belongs {}; check its indentation", homes.join(" or "))
        };
        // What an unknown key holds could be anything, a password included.
        match key.split_once([':', '=', ' ']) {
            None => self.error_up_to(at.end, at, &format!("unknown key `{key}`"), &hint),
            Some((key, _)) => {
                let cause = format!("`{key}` must be followed by a colon and a space");
                self.error_up_to(at.start + key.len(), at, &cause, "write `key: value`")
            }
        }
    }

    /// An error whose excerpt cannot show what follows `end`.
    fn error_up_to(&self, end: usize, at: &Span, cause: &str, hint: &str) -> Error {
        let (shown, hidden) = self.text.split_at_checked(end).unwrap_or_default();
        let mut cut = Self::empty(&self.name);
        cut.text = shown.into();
        let mut error = cut.error(at, cause, hint);
        let is_cut = !matches!(hidden.lines().next().map(str::trim), None | Some("" | ":"));
        if let Some(excerpt) =
            error.excerpt.as_mut().filter(|excerpt| is_cut && !excerpt.text.ends_with('…'))
        {
            excerpt.text.push('…');
        }
        error
    }

    /// Errors from the scanner come with a line and a column only.
    fn find(&self, location: &Location) -> Span {
        if location.span().byte_offset().is_some() {
            return span_of(location);
        }
        let skip = |count: u64| usize::try_from(count.saturating_sub(1)).unwrap_or(0);
        let above = self.text.split_inclusive('\n').take(skip(location.line()));
        let line_start: usize = above.map(str::len).sum();
        let line = self.text.get(line_start..).unwrap_or_default();
        let start = line_start
            + line.chars().take(skip(location.column())).map(char::len_utf8).sum::<usize>();
        start..start
    }

    /// The key whose value starts at `at`, if the text just before it shows one.
    fn key_before(&self, at: &Span) -> Option<&str> {
        let head = self.text.get(..at.start)?.trim_end();
        let head = head.strip_suffix(':').or(self
            .text
            .get(at.start..)?
            .starts_with(':')
            .then_some(head))?;
        let key = head.rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?;
        Some(key).filter(|key| !key.is_empty())
    }
}

/// A hint for a word that is not among the known ones: the nearest, or else all of them.
pub fn suggest(word: &str, known: &[&str], introduction: &str) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("{introduction} {}", known.join(", ")),
    }
}

pub fn span_of(location: &Location) -> Span {
    let bytes = |count: Option<u64>| count.and_then(|n| usize::try_from(n).ok()).unwrap_or(0);
    let start = bytes(location.span().byte_offset());
    start..start + bytes(location.span().byte_len())
}

fn options() -> Options {
    let mut budget = serde_saphyr::Budget::default();
    // One anchor shared by many members or tasks is ordinary use. The totals stop alias bombs.
    budget.enforce_alias_anchor_ratio = false;
    budget.max_depth = 16;
    budget.max_nodes = 50_000;
    budget.max_total_scalar_bytes = 8 << 20;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = 100_000;
    options.reject_unsupported_tags = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::PassThrough;
    options.with_snippet = false;
    options
}

fn shape(expected: &str) -> (&'static str, &'static str) {
    if expected.contains("sequence") {
        ("a list", "write `[a, b]`, or one `- item` on each line")
    } else if expected.contains("mapping") {
        ("a mapping of keys to values", "write `key: value` lines, indented, or `{key: value}`")
    } else {
        ("a single value", "write one value, in quotes if it starts with `{` or `[`")
    }
}

/// Collects the places in a schema where `key` is valid.
fn find_homes(schema: &Value, key: &str, path: &str, homes: &mut Vec<String>) {
    let schema = schema.get("items").unwrap_or(schema);
    for (name, child) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
        if name == key {
            homes.push(match path {
                "" => "at the top level".to_owned(),
                _ => format!("under `{path}`"),
            });
        }
        find_homes(child, key, format!("{path}.{name}").trim_start_matches('.'), homes);
    }
}
