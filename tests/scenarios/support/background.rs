//! A program that runs beside a test.

use std::process::Child;

/// It is killed when its test ends, however that ends.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
