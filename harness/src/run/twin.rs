//! Launches the harmless twins of requests that were refused. Those that can share one launch do.

use std::rc::Rc;

use drills::{Ending, guest::operation::Op, plan::NO_DENIALS};
use model::{contract::Request, terms::Language};

use super::{
    context::Context,
    launch::{RunRecord, launch},
    program::{Program, own_calls},
};

/// Well under what executors take in one request, since they drop the rest in silence.
const MAX_ITEMS: usize = 40;

/// A harmless request, and the tokens that may come back with it.
#[derive(Clone)]
pub struct Twin {
    pub request: Request,
    pub tokens: Vec<String>,
}

impl Twin {
    /// Files and arguments can be added to another request's. Anything else changes how the whole request is run.
    pub fn can_share(&self) -> bool {
        let Request { language: _, code: _, files, args, dependencies, timeout_ms, network, extra } = &self.request;
        let is_plain = dependencies.is_empty() && timeout_ms.is_none() && network.is_none() && extra.is_empty();
        is_plain && files.len() + args.len() <= MAX_ITEMS
    }

    pub async fn launch(self, context: &Context, patience: u32) -> Option<Rc<RunRecord>> {
        let mut program = Program::new(context, "a harmless twin", self.request.language, Ending::Exit, patience);
        let mut calls = own_calls(context, "the harmless twin");
        calls.push("twin", Op::ReportFolder, NO_DENIALS);
        (program.call.request, program.parts, program.tokens) = (self.request, vec![calls.part], self.tokens);
        let record = launch(context, context.backend.as_ref()?, program, async |_| {}).await;
        record.release(context).await;
        Some(record.into())
    }
}

/// Whether the guest of a twin's launch began.
pub fn ran(twin: &RunRecord) -> bool {
    twin.receipts.get(twin.program.parts[0].proof.value(), 0).is_some()
}

/// The record of each twin. One whose shared launch did not run is launched again, alone.
pub async fn launch_together(context: &Context, twins: Vec<Twin>, patience: u32) -> Vec<Option<Rc<RunRecord>>> {
    let size = |twin: &Twin| twin.request.files.len() + twin.request.args.len();
    let (mut joined, mut positions) = (Vec::<(Language, Twin, usize)>::new(), Vec::new());
    for twin in &twins {
        let language = twin.request.language;
        let has_room =
            |(its, all, _): &(Language, Twin, usize)| *its == language && size(all) + size(twin) <= MAX_ITEMS;
        let position = joined.iter().position(has_room).unwrap_or_else(|| {
            joined.push((language, Twin { request: Request::new(language, String::new()), tokens: Vec::new() }, 0));
            joined.len() - 1
        });
        let (_, all, count) = &mut joined[position];
        all.request.files.extend_from_slice(&twin.request.files);
        all.request.args.extend_from_slice(&twin.request.args);
        all.tokens.extend_from_slice(&twin.tokens);
        *count += 1;
        positions.push(position);
    }
    let mut shared = Vec::new();
    for (_, all, count) in joined {
        shared.push(all.launch(context, patience).await.filter(|record| count == 1 || ran(record)));
    }
    let mut records = Vec::new();
    for (twin, position) in twins.into_iter().zip(positions) {
        records.push(match &shared[position] {
            None if context.halted().is_none() => twin.launch(context, patience).await,
            record => record.clone(),
        });
    }
    records
}
