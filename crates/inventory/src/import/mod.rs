//! Reads other tools' inventories.
