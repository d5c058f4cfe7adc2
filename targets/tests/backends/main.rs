//! Target files, and each kind of backend against real processes and servers that behave and misbehave.

#[path = "../bench/mod.rs"]
mod bench;
mod command;
mod files;
mod http;
mod privacy;
mod stdio;

use crate::bench::*;
