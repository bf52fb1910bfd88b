//! What a plan without any connection is made from.
