//! The binary, as users run it.

mod bad_input;
mod harmlessness;
mod hostile_backends;
mod interruption;
mod manual;
mod site;
mod support;
mod verdicts;
