//! the CA and its certificates
