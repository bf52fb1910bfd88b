//! Splits shell text into words and operators, closely enough for sh, zsh, fish and csh alike.
//!
//! A grammar such as brush-parser's will not do. It rejects a whole file for one line that is not
//! bash, and the files that matter here are broken, or belong to another shell.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Token {
    /// Without its quotes, and with the commands that are substituted into it.
    Word {
        text: String,
        inner: Vec<String>,
    },
    /// `&&`, `||` or `|`.
    Join,
    /// `;` or `&`.
    Stop,
    EndOfCase,
    Open,
    Close,
    /// The next word is its target.
    Redirect {
        errors: bool,
        output: bool,
    },
    Newline,
}

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
    /// Brackets hold a command in fish.
    fish: bool,
}

/// Each token with the line on which it ends.
pub(super) fn split(text: &str, fish: bool) -> Vec<(usize, Token)> {
    let mut lexer = Lexer { rest: text.chars().peekable(), line: 1, fish };
    let (mut tokens, mut documents) = (Vec::new(), Vec::new());
    while let Some(&next) = lexer.rest.peek() {
        let second = lexer.rest.clone().nth(1);
        let token = match (next, second) {
            (' ' | '\t' | '\r', _) | ('\\', Some('\n')) => {
                lexer.take();
                _ = next == '\\' && lexer.eat('\n');
                continue;
            }
            ('#', _) => {
                while lexer.rest.next_if(|c| *c != '\n').is_some() {}
                continue;
            }
            ('\n', _) => {
                documents.drain(..).for_each(|end: String| lexer.skip_document(&end));
                tokens.push((lexer.line, Token::Newline));
                lexer.take();
                continue;
            }
            ('<' | '>' | '(', Some('(')) => lexer.word(),
            ('(', _) if fish => lexer.word(),
            ('<' | '>', _) | ('&' | '0'..='9', Some('>')) => {
                let mut operator = String::from_iter(lexer.take());
                operator
                    .extend(std::iter::from_fn(|| lexer.rest.next_if(|c| "<>&|-".contains(*c))));
                if operator == "<<" || operator == "<<-" {
                    while lexer.eat(' ') {}
                    let end = lexer.word();
                    if let Token::Word { text, .. } = &end {
                        documents.push(text.clone());
                    }
                    continue;
                }
                let errors = operator.starts_with(['2', '&']);
                Token::Redirect { errors, output: operator.starts_with(['>', '1', '&']) }
            }
            (';' | '&' | '|' | '(' | ')', _) => {
                lexer.take();
                match next {
                    '(' => Token::Open,
                    ')' => Token::Close,
                    ';' if lexer.eat(';') => Token::EndOfCase,
                    _ if next != ';' && lexer.eat(next) => Token::Join,
                    '|' => Token::Join,
                    _ => Token::Stop,
                }
            }
            _ => lexer.word(),
        };
        tokens.push((lexer.line, token));
    }
    tokens.push((lexer.line, Token::Newline));
    tokens
}

impl Lexer<'_> {
    fn take(&mut self) -> Option<char> {
        let next = self.rest.next();
        self.line += usize::from(next == Some('\n'));
        next
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.peek() == Some(&expected) && self.take().is_some()
    }

    /// Takes the next `end` too, and leaves it out.
    fn until(&mut self, end: char) -> String {
        std::iter::from_fn(|| self.take().filter(|c| *c != end)).collect()
    }

    fn skip_document(&mut self, end: &str) {
        while self.take().is_some() {
            let line: String = std::iter::from_fn(|| self.rest.next_if(|c| *c != '\n')).collect();
            if line.trim() == end {
                return;
            }
        }
    }

    /// What lies between a bracket that has been taken and its partner.
    fn balanced(&mut self, open: char, close: char) -> String {
        let (mut text, mut depth) = (String::new(), 1);
        while let Some(next) = self.take() {
            depth += i32::from(next == open) - i32::from(next == close);
            if depth == 0 {
                break;
            }
            text.push(next);
            match next {
                '\\' => text.extend(self.take()),
                '\'' | '"' => text += &format!("{}{next}", self.until(next)),
                _ => {}
            }
        }
        text
    }

    fn word(&mut self) -> Token {
        let (mut text, mut inner, mut quoted) = (String::new(), Vec::new(), false);
        while let Some(&next) = self.rest.peek() {
            let opens = self.rest.clone().nth(1) == Some('(');
            let bracket =
                next == '(' && (self.fish || text.ends_with('=') || (opens && text.is_empty()));
            let substitutes = opens && (next == '$' || (!quoted && "<>".contains(next)));
            if !quoted && !bracket && !substitutes && " \t\r\n;&|()<>".contains(next) {
                break;
            }
            self.take();
            match next {
                _ if substitutes || (bracket && !quoted) => {
                    _ = substitutes && self.eat('(');
                    let body = self.balanced('(', ')');
                    // Arithmetic and arrays hold no command.
                    if !body.starts_with('(') && (substitutes || self.fish) {
                        inner.push(body);
                    }
                    text += "$()";
                }
                '`' => {
                    inner.push(self.until('`'));
                    text += "$()";
                }
                '$' if self.eat('{') => text += &format!("${{{}}}", self.balanced('{', '}')),
                '\\' => text.extend(self.take().filter(|c| *c != '\n')),
                '"' => quoted = !quoted,
                '\'' if !quoted => text += &self.until('\''),
                _ => text.push(next),
            }
        }
        Token::Word { text, inner }
    }
}
