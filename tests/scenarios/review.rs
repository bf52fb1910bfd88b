//! Saved and offline plans, and users' playbooks.
