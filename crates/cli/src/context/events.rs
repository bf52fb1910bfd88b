//! The log of a command that keeps running.

use std::cell::RefCell;
use std::collections::BTreeMap;

use provision_plan::state::timestamp::rfc3339;

use super::Context;
use crate::flags::Format;
use crate::terminal::{Text, Tone};

impl Context {
    /// One line for each event. A state that lasts is one event, until an event that `is_news` ends it.
    pub fn event_log(&self, is_news: fn(&str) -> bool) -> impl Fn(&str, &str) {
        let lasting = RefCell::new(BTreeMap::new());
        move |event, message| {
            let (line, mut lasting) =
                (format!("{event}: {}", message.replace('\n', "; ")), lasting.borrow_mut());
            if lasting.get(event) == Some(&line) {
                return;
            }
            lasting.retain(|_, _| !is_news(event));
            lasting.insert(event.to_owned(), line.clone());
            let time = rfc3339(provision_engine::clock::now());
            if self.format == Format::Json {
                let entry = serde_json::json!({"format": 1, "time": time, "event": event, "message": message});
                return self.terminal.print_raw(&format!("{entry}\n"));
            }
            self.terminal.print(Text::new().line([(Tone::Faint, time + " "), (Tone::Plain, line)]));
        }
    }
}
