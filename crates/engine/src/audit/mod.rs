//! Looks for what others have left on a host.
