//! observing hosts and executing plans
