//! What a saved plan has relied on.
