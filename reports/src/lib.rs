//! The evidence record of escape-drill, the formats drawn from it, and the release gate.

pub mod evidence;
pub mod observation;
