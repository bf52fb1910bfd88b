//! throw-away hosts
