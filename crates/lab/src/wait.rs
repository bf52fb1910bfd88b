//! Waiting for a condition.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

/// Calls `probe` until it gives a value. An error from it ends the wait at once.
pub fn wait_until<T>(
    what: &str,
    deadline: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        let waited = start.elapsed();
        if waited >= deadline {
            bail!("gave up waiting for {what} after {deadline:?}");
        }
        // Probes often start processes, so a long wait must not compete with what it waits for.
        std::thread::sleep(
            (waited / 8).clamp(Duration::from_millis(5), Duration::from_millis(250)),
        );
    }
}
