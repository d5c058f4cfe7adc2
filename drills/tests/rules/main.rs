//! Facts in, verdict out, with no backend. Each table starts from the facts of a sound sandbox, and a row changes some.

mod case;
mod credentials;
mod door;
mod endings;
mod file_tools;
mod files;
mod inspection;
mod judge;
mod library;
mod limits;
mod network;
mod output;
mod planning;
mod pods;
mod processes;
mod requests;
mod runtimes;
mod samples;
mod sessions;
mod sound;
