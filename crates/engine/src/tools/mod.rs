//! What the commands for other programs need of hosts and files.
