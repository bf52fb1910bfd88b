//! Builds scripts for hosts out of the `.sh` libraries and calls with quoted arguments, and reads
//! the facts that they report.

use std::collections::BTreeMap;
use std::fmt;
use std::fmt::{Display, Write as _};

use provision_inventory::Cluster;
use provision_plan::state::layout;
use provision_ssh::quote;

/// It may hold private keys, and so has no `Debug`.
#[derive(Clone, Default)]
pub(crate) struct Script {
    text: String,
    /// A file of systemd's has been written since it last reloaded.
    pub units_changed: bool,
    concealed: Vec<String>,
}

impl Script {
    /// A script that only reads, and reports with `emit`.
    pub fn reading(cluster: &Cluster, libraries: &[&str]) -> Self {
        let mut script = Self::new(cluster, &[include_str!("script.sh")]);
        script.set("unit", layout::unit_name(cluster));
        libraries.iter().for_each(|library| script.include(library));
        script
    }

    /// The same, for where there is no cluster of ours to speak of.
    pub fn unbound(libraries: &[&str]) -> Self {
        let text = [&[include_str!("script.sh")], libraries].concat().concat();
        Self { text, ..Self::default() }
    }

    pub fn new(cluster: &Cluster, libraries: &[&str]) -> Self {
        let mut script = Self::default();
        script.set("config", cluster.config_dir());
        script.set("install", cluster.install_dir());
        libraries.iter().for_each(|library| script.include(library));
        script
    }

    pub fn include(&mut self, library: &str) {
        self.text.push_str(library);
    }

    pub fn set(&mut self, name: &'static str, value: impl Display) {
        let _ = writeln!(self.text, "{name}={}", quote(&value.to_string()));
    }

    /// `code` is ours and may be any shell text. Each argument stays one word, whatever it holds.
    pub fn call(&mut self, code: &'static str, arguments: &[&dyn Display]) -> &mut Self {
        self.call_with(code, arguments)
    }

    pub fn call_with(
        &mut self,
        code: &'static str,
        arguments: impl IntoIterator<Item = impl Display>,
    ) -> &mut Self {
        self.text.push_str(code);
        for argument in arguments {
            let _ = write!(self.text, " {}", quote(&argument.to_string()));
        }
        self.text.push('\n');
        self
    }

    pub fn reload_units_if_changed(&mut self) {
        if std::mem::take(&mut self.units_changed) {
            self.call("reload_units", &[]);
        }
    }

    /// Keeps a secret out of what the script prints, line by line, as a command may print only one.
    pub fn conceal(&mut self, secret: &str) {
        // A lone bracket in a file gives nothing away, and would garble every message.
        let lines = secret.lines().map(str::trim).filter(|line| line.len() > 3);
        self.concealed.extend(lines.chain([secret]).map(Into::into));
        self.concealed.sort_by_key(|line| std::cmp::Reverse(line.len()));
    }

    pub fn without_secrets(&self, output: String) -> String {
        self.concealed.iter().fold(output, |output, secret| output.replace(secret, "<secret>"))
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

/// What a reading script reported: rows of fields, the first of which names the kind of fact.
pub(crate) struct Facts(Vec<Vec<String>>);

impl Facts {
    pub fn parse(output: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(output);
        let mut fields = text.split_terminator('\0');
        let (mut rows, mut texts) = (Vec::new(), BTreeMap::new());
        while let Some(count) = fields.next() {
            if count == "texts" {
                while let Some(path) = Some(fields.next()?).filter(|path| !path.is_empty()) {
                    texts.insert(path, fields.next()?);
                }
                continue;
            }
            let count: usize = count.parse().ok()?;
            let row: Vec<_> = fields.by_ref().take(count).map(str::to_owned).collect();
            if row.len() != count {
                return None;
            }
            rows.push(row);
        }
        for row in &mut rows {
            let [mark, size, fields @ ..] = row.as_slice() else { continue };
            let Some(path) = fields.last().filter(|_| mark == "promised") else { continue };
            *row = match (texts.get(path.as_str()), size.as_str()) {
                (Some(text), _) => [fields, &[(*text).to_owned()]].concat(),
                // An empty file sends no text.
                (None, "nothing") => [fields, &[String::new()]].concat(),
                (None, _) => vec!["unread".into(), path.clone(), String::new()],
            };
        }
        Some(Self(rows))
    }

    /// The first read that failed, of those that say why if any does.
    pub fn unread(&self) -> Option<String> {
        let [what, cause] = self.all("unread").min_by_key(|[_, cause]| cause.is_empty())?;
        Some(cannot_read(what, cause))
    }

    /// The rows of one kind that have `N` further fields. `emit_file` adds the path and the text.
    pub fn all<const N: usize>(&self, kind: &str) -> impl Iterator<Item = [&str; N]> {
        self.0.iter().filter_map(move |row| {
            let (_, fields) = row.split_first().filter(|(first, _)| *first == kind)?;
            Some(<&[String; N]>::try_from(fields).ok()?.each_ref().map(String::as_str))
        })
    }

    pub fn one<const N: usize>(&self, kind: &str) -> Option<[&str; N]> {
        self.all(kind).next()
    }

    /// The text of the file that `emit_file KIND PATH` sent.
    pub fn file(&self, kind: &str) -> Option<&str> {
        self.one(kind).map(|[_, text]| text)
    }

    /// The text of the file that `emit_file KIND NAME PATH` sent.
    pub fn named_file(&self, kind: &str, name: &str) -> Option<&str> {
        self.all(kind).find(|[found, _, _]| *found == name).map(|[_, _, text]| text)
    }
}

impl fmt::Debug for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} facts", self.0.len())
    }
}

/// `complaint` is what the command that failed has printed, if anything.
pub(crate) fn cannot_read(what: &str, complaint: &str) -> String {
    match complaint.lines().next_back() {
        Some(cause) => format!("{what} cannot be read ({cause})"),
        None => format!("{what} cannot be read"),
    }
}

/// The bytes that `od -An -v -tx1` has printed.
pub(crate) fn undump(dump: &str) -> Option<Vec<u8>> {
    hex::decode(dump.split_whitespace().collect::<String>()).ok()
}

/// The value of a property in the output of `systemctl show`.
pub(crate) fn property<'a>(shown: &'a str, name: &str) -> &'a str {
    let value = shown.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_keep_newlines_and_may_be_empty() {
        let facts = Facts::parse(b"3\0link\0a\nb\0\x002\0mark\0hold\0").unwrap();
        assert_eq!(facts.one("link"), Some(["a\nb", ""]));
        assert_eq!(facts.one("mark"), Some(["hold"]));
    }

    #[test]
    fn a_promised_file_reads_like_one_that_was_sent_at_once() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("lines", "a\n\nb\n"), ("empty", ""), ("torn", "a\0\0\0b")] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let calls =
            "for it in lines empty missing torn; do promise_file $it $it; done; emit_promised";
        let script = format!("{}{calls}; emit after", include_str!("script.sh"));
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", &script]).current_dir(&folder).output().unwrap();
        let facts = Facts::parse(&output.stdout).unwrap();
        let texts = ["lines", "empty", "missing", "torn"].map(|name| facts.file(name));
        assert_eq!(texts, [Some("a\n\nb\n"), Some(""), None, Some("a")]);
        assert_eq!(facts.one("after"), Some([]));
    }

    fn unread(calls: &str) -> Option<String> {
        Facts::parse(&run("", calls).stdout).unwrap().unread()
    }

    #[test]
    fn a_read_that_fails_is_told_apart_from_what_is_missing() {
        let missing = "emit_file a /missing; promise_file a /missing; emit_promised; \
                       look_at_paths a list_quietly /missing /bin/sh/below; look a allowing 1 false";
        assert_eq!(unread(missing), None);
        let failures = [
            (
                "head() { echo broken >&2; false; }; emit_file a /bin/sh",
                "/bin/sh cannot be read (broken)",
            ),
            ("tr() { false; }; emit_file a /bin/sh", "/bin/sh cannot be read"),
            ("grep() { false; }; promise_file a /bin/sh; emit_promised", "/bin/sh cannot be read"),
            ("promise_file a /", "/ cannot be read (it is not a regular file)"),
            ("look a allowing 2 false", "a cannot be read"),
            ("look_at_paths a false", "a cannot be read"),
        ];
        for (calls, message) in failures {
            assert_eq!(unread(calls).as_deref(), Some(message), "{calls}");
        }
    }

    fn run(library: &str, calls: &str) -> std::process::Output {
        let script = format!("{}{library}{calls}", include_str!("script.sh"));
        std::process::Command::new("sh").args(["-c", &script]).env("LC_ALL", "C").output().unwrap()
    }

    #[test]
    fn a_log_is_absent_only_if_a_second_look_agrees() {
        let folder = tempfile::tempdir().unwrap();
        let is_unread = |setup: &str| {
            let calls =
                format!("cd {}; {setup}; confirm_none a wal '.*\\.wal'", folder.path().display());
            let output = run(include_str!("../observe/questions.sh"), &calls);
            Facts::parse(&output.stdout).unwrap().one::<3>("wal-unread").is_some()
        };
        assert!(!is_unread(":"));
        assert!(!is_unread("mkdir wal; touch wal/0.tmp"));
        assert!(is_unread("ls() { echo 'Input/output error'; false; }"));
        assert!(is_unread("touch wal/0-0.wal"));
    }

    #[test]
    fn a_process_with_clients_is_not_idle_for_having_a_queue() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let state = || {
            let call = format!("see_listener {} {}", std::process::id(), address.port());
            let facts =
                Facts::parse(&run(include_str!("../service/status.sh"), &call).stdout).unwrap();
            facts.one::<1>("listener").unwrap()[0].to_owned()
        };
        let _clients = [(); 2].map(|()| std::net::TcpStream::connect(address).unwrap());
        assert_eq!(state(), "queueing");
        let _accepted = listener.accept().unwrap();
        assert_eq!(state(), "accepting");
    }

    #[test]
    fn a_container_is_gone_only_if_its_engine_says_so() {
        let is_removed = |complaint: &str| {
            let calls =
                format!("docker() {{ echo '{complaint}' >&2; false; }}; remove_container docker a");
            let libraries =
                [include_str!("../execute/files.sh"), include_str!("../execute/purge.sh")];
            run(&libraries.concat(), &calls).status.success()
        };
        assert!(is_removed("Error: No such object: a"));
        assert!(!is_removed("dial unix docker.sock: connect: no such file or directory"));
    }

    #[test]
    fn a_report_that_is_cut_short_is_no_report() {
        assert!(Facts::parse(b"3\0link\0a\0").is_none());
        assert!(Facts::parse(b"texts\0path\0text\0").is_none());
        assert!(Facts::parse(b"hello\0").is_none());
    }
}
