//! connect, run, upload and tunnel
