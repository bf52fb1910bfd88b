//! Finds the commands that a start-up file runs, and what stands guard over each. It does not have
//! to understand everything: a command that it misses is only not reported.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::words::{Token, split};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Bourne,
    Zsh,
    Fish,
    Csh,
}

#[derive(Clone)]
pub(super) struct Call {
    /// The lines of the whole statement.
    pub lines: RangeInclusive<usize>,
    /// The statement has those lines to itself, and opens or closes no block.
    pub alone: bool,
    pub assignments: Vec<String>,
    pub words: Vec<String>,
    /// It runs only after a test that something exists, or its errors are thrown away.
    pub guarded: bool,
    pub in_block: bool,
    /// It runs at every start, and its output goes to whoever logs in.
    pub audible: bool,
}

#[derive(Default)]
pub(super) struct Outline {
    /// Those in the bodies of functions are left out.
    pub calls: Vec<Call>,
    /// Functions and aliases.
    pub defined: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Condition,
    Body,
    Function,
    Patterns,
    Arm,
}

#[derive(Default)]
struct Command {
    assignments: Vec<String>,
    words: Vec<String>,
    inner: Vec<String>,
    silenced: bool,
    redirected: bool,
}

struct Reader {
    dialect: Dialect,
    depth: usize,
    outline: Outline,
    /// Each with whether a guard covers it.
    blocks: Vec<(Block, bool)>,
    command: Command,
    function_follows: bool,
    list_guarded: bool,
    joined: bool,
    rest_guarded: bool,
    may_have_returned: bool,
    statement_is_alone: bool,
}

pub(super) fn outline(text: &str, dialect: Dialect) -> Outline {
    read(text, dialect, 0)
}

fn read(text: &str, dialect: Dialect, depth: usize) -> Outline {
    let mut reader = Reader {
        dialect,
        depth,
        outline: Outline::default(),
        blocks: Vec::new(),
        command: Command::default(),
        function_follows: false,
        list_guarded: false,
        joined: false,
        rest_guarded: false,
        may_have_returned: false,
        statement_is_alone: true,
    };
    let mut tokens = split(text, dialect == Dialect::Fish).into_iter().peekable();
    let (mut first_line, mut first_call, mut awaits_more) = (1, 0, false);
    while let Some((line, token)) = tokens.next() {
        let continues = token == Token::Join || (awaits_more && token == Token::Newline);
        let in_test = reader.command.words.first().is_some_and(|word| word == "[[")
            && reader.command.words.last().is_some_and(|word| word != "]]");
        match token {
            Token::Word { text, inner } => reader.word(text, inner),
            Token::Newline if awaits_more => {}
            Token::Newline => {
                reader.end_list();
                for call in reader.outline.calls.iter_mut().skip(first_call) {
                    (call.lines, call.alone) = (first_line..=line, reader.statement_is_alone);
                }
                (first_line, first_call) = (line + 1, reader.outline.calls.len());
                reader.statement_is_alone = true;
            }
            _ if in_test => {}
            Token::Close if reader.top() == Some(Block::Patterns) => reader.turn(Block::Arm),
            _ if reader.top() == Some(Block::Patterns) => {}
            Token::Join => {
                reader.joined = true;
                reader.end_command();
            }
            Token::Stop => {
                reader.end_list();
                reader.statement_is_alone &=
                    tokens.peek().is_some_and(|token| token.1 == Token::Newline);
            }
            Token::EndOfCase => {
                reader.end_list();
                reader.turn(Block::Patterns);
            }
            Token::Open if tokens.next_if(|token| token.1 == Token::Close).is_some() => {
                reader.outline.defined.extend(std::mem::take(&mut reader.command).words);
                reader.function_follows = true;
            }
            Token::Open => reader.open(Block::Body),
            Token::Close => {
                reader.end_command();
                reader.close();
            }
            Token::Redirect { errors, output } => {
                tokens.next_if(|token| matches!(token.1, Token::Word { .. }));
                reader.command.silenced |= errors;
                reader.command.redirected |= output;
            }
        }
        awaits_more = continues;
    }
    reader.outline
}

impl Reader {
    fn top(&self) -> Option<Block> {
        self.blocks.last().map(|(block, _)| *block)
    }

    fn open(&mut self, block: Block) {
        let block =
            if std::mem::take(&mut self.function_follows) { Block::Function } else { block };
        self.blocks.push((block, self.list_guarded));
        self.statement_is_alone = false;
    }

    fn turn(&mut self, into: Block) {
        if let Some((block, _)) = self.blocks.last_mut().filter(|open| open.0 != Block::Function) {
            *block = into;
        }
        self.statement_is_alone = false;
    }

    fn close(&mut self) {
        self.blocks.pop();
        self.statement_is_alone = false;
    }

    fn word(&mut self, text: String, inner: Vec<String>) {
        if self.top() == Some(Block::Patterns) && text != "esac" {
            return;
        }
        let bourne = matches!(self.dialect, Dialect::Bourne | Dialect::Zsh);
        self.command.inner.extend(inner);
        let words = &mut self.command.words;
        match (words.first().map(String::as_str), text.as_str()) {
            (None, "if" | "while" | "until") => self.open(Block::Condition),
            (None, "elif") => self.turn(Block::Condition),
            (None, "then" | "else" | "do") => self.turn(Block::Body),
            (None, "{" | "begin") => self.open(Block::Body),
            (None, "fi" | "done" | "esac" | "}" | "end" | "endif" | "endsw") => self.close(),
            (None, "and" | "or") => (self.list_guarded, self.statement_is_alone) = (true, false),
            (None, "!" | "not" | "time" | "exec" | "builtin") => {}
            (None, _) if is_assignment(&text) => self.command.assignments.push(text),
            (None, "for" | "foreach" | "select" | "switch") => {
                words.push(text);
                self.open(Block::Body);
            }
            (Some("case"), "in") if bourne => {
                words.clear();
                self.open(Block::Patterns);
            }
            (Some("function"), _) if bourne => {
                words.clear();
                self.outline.defined.insert(text);
                self.function_follows = true;
            }
            _ => words.push(text),
        }
    }

    fn end_list(&mut self) {
        self.end_command();
        (self.list_guarded, self.joined) = (false, false);
        // fish has no `then`, and a csh `if` without one ends with its line.
        match self.dialect {
            Dialect::Fish if self.top() == Some(Block::Condition) => self.turn(Block::Body),
            Dialect::Csh if self.top() == Some(Block::Condition) => self.close(),
            _ => {}
        }
    }

    fn end_command(&mut self) {
        let Command { assignments, words, inner, silenced, redirected } =
            std::mem::take(&mut self.command);
        let name = words.first().map_or("", String::as_str);
        if matches!(name, "alias" | "function") {
            let defined = words.get(1).and_then(|word| word.split('=').next());
            self.outline.defined.extend(defined.map(Into::into));
        }
        if name == "function" {
            self.open(Block::Function);
        }
        if self.blocks.iter().any(|(block, _)| *block == Block::Function) {
            return;
        }
        let guarded =
            self.rest_guarded || self.list_guarded || self.blocks.iter().any(|open| open.1);
        if matches!(name, "return" | "exit") {
            self.rest_guarded |= guarded;
            self.may_have_returned = true;
        }
        let mut tests = tests_existence(&words);
        let in_block = !self.blocks.is_empty();
        // The bound keeps a file of nothing but brackets from exhausting the stack.
        for text in inner.iter().filter(|_| self.depth < 8) {
            for call in read(text, self.dialect, self.depth + 1).calls {
                tests |= tests_existence(&call.words);
                let guarded = guarded || call.guarded;
                self.outline.calls.push(Call { guarded, in_block, audible: false, ..call });
            }
        }
        self.list_guarded |= tests;
        for (_, covered) in self.blocks.iter_mut().filter(|open| open.0 == Block::Condition) {
            *covered |= tests;
        }
        if !words.is_empty() || !assignments.is_empty() {
            self.outline.calls.push(Call {
                lines: 0..=0,
                alone: false,
                guarded: guarded || silenced,
                audible: !(in_block || self.joined || self.may_have_returned || redirected),
                in_block,
                assignments,
                words,
            });
        }
    }
}

fn is_assignment(word: &str) -> bool {
    let name =
        word.split_once('=').map_or("", |(name, _)| name.split(['[', '+']).next().unwrap_or(name));
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn tests_existence(words: &[String]) -> bool {
    let has = |options: &[&str]| words.iter().any(|word| options.contains(&word.as_str()));
    let file_tests = ["-e", "-f", "-x", "-X", "-r", "-s", "-d", "-L", "-h"];
    match words.first().map_or("", String::as_str) {
        "type" | "which" | "hash" | "whence" | "where" | "have" | "_have" => true,
        "command" => has(&["-v", "-V", "-q", "-s", "-sq"]),
        "[" | "[[" | "test" => {
            has(&file_tests) || words.iter().any(|word| word.contains("commands["))
        }
        // zsh's (( $+commands[name] )), and the inside of csh's brackets.
        name => name == "$()" || file_tests.contains(&name),
    }
}
