//! Drills a code-execution sandbox and says whether anything survived, escaped or leaked.

pub mod judge;
