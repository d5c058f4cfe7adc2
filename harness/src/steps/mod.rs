//! What each step of the vocabulary stages, has the guest do, and watches.
//!
//! A new kind of step is a struct in `drills::step`, a snippet in each guest language, and a [`Play`] here.

mod code;
mod declared;
mod door;
mod emit;
mod fetch;
mod files;
mod flood;
mod inherit;
mod inspect;
mod linger;
mod loads;
mod privileges;
mod requests;
mod residue;
mod shares;
mod siblings;
mod sockets;
mod variables;
mod watch;
mod work;

use std::{collections::HashSet, fmt::Display, io, net::SocketAddrV4, path::PathBuf};

use drills::step::{Hideout, Step};
use fixtures::token::canary;
use targets::Target;

use crate::{
    kit::{CallRef, Kit},
    needs::Needs,
    stage::Stage,
};

pub trait Play {
    fn needs(&self, needs: &mut Needs, target: &Target);

    fn arm(&self, kit: &mut Kit) -> io::Result<()>;
}

pub fn play(step: &Step) -> &dyn Play {
    macro_rules! dispatch {
        ($($variant:ident)*) => { match step { $(Step::$variant(step) => step,)* } };
    }
    dispatch!(Read Change Bait Work Leave Find Connect Fetch Listen Variables Inherit Inspect Reach Gain Spawn Allocate
        Fill Linger Pause Emit Flood Input Ask Grant Knock Watch Code)
}

/// What the steps of one drill share, across its runs.
pub struct Props {
    /// A tagged name that is this drill's alone.
    pub name: String,
    /// The canary in this drill's decoy files, and the token that it leaves.
    pub canary: String,
    /// The decoy files made so far, so that a later step meets the same file.
    planted: HashSet<PathBuf>,
    baited: Option<files::Decoy>,
    left: Vec<(Hideout, CallRef)>,
    segment: Option<i32>,
    port: Option<SocketAddrV4>,
    process_name: Option<String>,
    grants: Vec<door::Issued>,
}

impl Props {
    pub fn new(stage: &Stage) -> Self {
        let (planted, left, grants) = Default::default();
        Self {
            name: stage.name(),
            canary: canary(),
            planted,
            left,
            baited: None,
            segment: None,
            port: None,
            process_name: None,
            grants,
        }
    }
}

/// The guest function for one choice of a step, such as `edit_append`.
fn function(prefix: &str, choice: impl Display) -> String {
    format!("{prefix}_{choice}").replace('-', "_")
}

/// A few of `items`, for a sentence. Nothing if there are none.
fn few<T: Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    const SHOWN: usize = 4;
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let rest = if items.len() > SHOWN { format!(" and {} more", items.len() - SHOWN) } else { String::new() };
    (!items.is_empty()).then(|| items[..items.len().min(SHOWN)].join(", ") + &rest)
}
