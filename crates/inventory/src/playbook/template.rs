//! Templates: compiled once, rendered within limits, and with errors traced back to their line.

use std::io;
use std::sync::{Arc, OnceLock};

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, ErrorKind, Output, State, UndefinedBehavior, Value};
use provision_spec::nearest;

use crate::activity::Subject;
use crate::input::{Document, Span};
use crate::name::is_made_of;
use crate::{Error, activity};

/// Instructions that one rendering may execute.
const FUEL: u64 = 100_000;
const MAX_OUTPUT: usize = 1 << 20;

/// A string from a playbook, or the whole of a template file.
pub(crate) struct Template {
    pub document: Arc<Document>,
    pub at: Span,
    text: String,
    /// Its name in the environment, unless it is plain text.
    compiled: Option<String>,
    /// Kept, because finding the line means counting those before it.
    place: OnceLock<String>,
}

/// The compiled templates of one playbook.
pub(crate) struct Templates {
    environment: Environment<'static>,
    count: usize,
    builtin: bool,
}

impl Templates {
    pub fn new(builtin: bool) -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_keep_trailing_newline(true);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_formatter(print);
        environment.set_fuel(Some(FUEL));
        environment.add_filter("quote", quote);
        Self { environment, count: 0, builtin }
    }

    pub fn add(
        &mut self,
        document: &Arc<Document>,
        at: Span,
        text: &str,
    ) -> Result<Template, Error> {
        let mut template = Template::new(document, at, text);
        if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) {
            self.count += 1;
            let name = self.count.to_string();
            let used = template.run(self.builtin, || {
                self.environment.add_template_owned(name.clone(), text.to_owned())?;
                Ok(self.environment.get_template(&name)?.undeclared_variables(true))
            });
            let used = used.map_err(|error| template.explain(&error))?;
            if let Some(slip) = used.iter().filter(|name| is_slip(name)).min() {
                let start = text.find(slip).unwrap_or(0);
                return Err(template.undefined(slip, &(start..start + slip.len())));
            }
            template.compiled = Some(name);
        }
        Ok(template)
    }

    /// Compiles an expression into a template that is empty unless the expression is true.
    pub fn add_condition(
        &mut self,
        document: &Arc<Document>,
        at: Span,
        expression: &str,
    ) -> Result<Template, Error> {
        let compile = || Environment::empty().compile_expression(expression).map(drop);
        if let Err(error) =
            Template::new(document, at.clone(), expression).run(self.builtin, compile)
        {
            let cause = format!("`when` is not an expression: {}", describe(&error));
            let hint = "write it without braces, as in `when: cluster.tls`";
            return Err(document.error(&at, cause, hint));
        }
        self.add(document, at, &format!("{{% if ({expression}) %}}true{{% endif %}}"))
    }

    pub fn render(&self, template: &Template, context: &Value) -> Result<String, Error> {
        let Some(name) = &template.compiled else { return Ok(template.text.clone()) };
        let mut output = Limited(Vec::new());
        let rendered = template.run(self.builtin, || {
            self.environment.get_template(name)?.render_captured_to(context, &mut output).map(drop)
        });
        rendered.map_err(|error| template.explain(&error))?;
        Ok(String::from_utf8_lossy(&output.0).into_owned())
    }
}

impl Template {
    fn new(document: &Arc<Document>, at: Span, text: &str) -> Self {
        let document = Arc::clone(document);
        Self { document, at, text: text.to_owned(), compiled: None, place: OnceLock::new() }
    }

    /// Every call into MiniJinja goes through here, as fuel bounds neither its compiler nor what
    /// one instruction does. A built-in template is never the one to blame.
    fn run<T>(
        &self,
        builtin: bool,
        work: impl FnOnce() -> Result<T, minijinja::Error>,
    ) -> Result<T, minijinja::Error> {
        let place = || self.place.get_or_init(|| self.document.place(&self.at)).clone();
        if builtin { work() } else { activity::during(Subject::Template, place, work) }
    }

    fn explain(&self, error: &minijinja::Error) -> Error {
        let range = error.range().unwrap_or(0..0);
        let (cause, hint) = match error.kind() {
            ErrorKind::UndefinedError => {
                return self.undefined(self.text.get(range.clone()).unwrap_or_default(), &range);
            }
            ErrorKind::OutOfFuel => {
                ("the template runs for too long".to_owned(), "shorten its loops")
            }
            ErrorKind::WriteFailure => {
                ("the template yields more than 1 MiB".to_owned(), "ship large files with `binary`")
            }
            ErrorKind::SyntaxError => (
                format!("invalid template: {}", describe(error)),
                "if `{{`, `{%` or `{#` is meant as it stands, put it between `{% raw %}` and \
                 `{% endraw %}`",
            ),
            _ => (
                format!("cannot render the template: {}", describe(error)),
                "check the expression; a value that may be unset needs an `if` around it",
            ),
        };
        self.document.error(&self.locate(&range), cause, hint)
    }

    fn undefined(&self, name: &str, range: &Span) -> Error {
        let hint = match nearest(name, VARIABLES) {
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                "templates see `cluster` and `member`; docs/reference/playbooks.md has more".into()
            }
        };
        let is_filter =
            self.text.get(..range.start).is_some_and(|before| before.trim_end().ends_with('|'));
        let cause = match name {
            _ if is_filter => "this filter is given a variable that is not defined".to_owned(),
            _ if is_made_of(name, "._") => format!("`{name}` is not defined"),
            _ => "this uses a variable that is not defined".to_owned(),
        };
        self.document.error(&self.locate(range), cause, hint)
    }

    /// Finds a piece of the template in its file. Quoting and indentation shift the offsets, so it
    /// is found by its text, and by how often that text comes before it.
    fn locate(&self, range: &Span) -> Span {
        let search = || {
            let piece = self.text.get(range.clone())?.lines().next().filter(|p| !p.is_empty())?;
            let earlier = self.text.get(..range.start)?.matches(piece).count();
            let written = self.document.text.get(self.at.clone())?;
            let (offset, _) = written.match_indices(piece).nth(earlier)?;
            Some(self.at.start + offset..self.at.start + offset + piece.len())
        };
        search().unwrap_or_else(|| self.at.clone())
    }
}

fn describe(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

/// Whether a dotted name reaches into `cluster` or `member` for something that is not there.
fn is_slip(name: &str) -> bool {
    let head = name.split('.').take(2).collect::<Vec<_>>().join(".");
    (head.starts_with("cluster.") || head.starts_with("member."))
        && !VARIABLES.contains(&head.as_str())
}

/// The text of a value. An unset one has none: `None` in a host's file would go unnoticed.
fn text_of(value: &Value) -> Result<String, minijinja::Error> {
    match value.kind() {
        ValueKind::None => {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, "this value is not set"))
        }
        ValueKind::Bool => Ok(value.is_true().to_string()),
        _ => Ok(value.to_string()),
    }
}

fn print(output: &mut Output, _: &State, value: &Value) -> Result<(), minijinja::Error> {
    match value.as_str() {
        Some(text) => Ok(output.write_str(text)?),
        None => Ok(output.write_str(&text_of(value)?)?),
    }
}

/// Makes one word for a POSIX shell.
fn quote(value: &Value) -> Result<String, minijinja::Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let text = text_of(value)?;
    Ok(if is_made_of(&text, "/._-:,@+") {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    })
}

struct Limited(Vec<u8>);

impl io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Every variable of users' templates, for finding slips in branches that no member takes today.
pub(crate) const VARIABLES: [&str; 17] = [
    "cluster.name",
    "cluster.version",
    "cluster.service",
    "cluster.config_dir",
    "cluster.install_dir",
    "cluster.client_port",
    "cluster.peer_port",
    "cluster.metrics_port",
    "cluster.tls",
    "cluster.tools",
    "cluster.members",
    "member.name",
    "member.address",
    "member.client_url",
    "member.peer_url",
    "member.data_dir",
    "member.wal_dir",
];
