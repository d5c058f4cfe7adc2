//! Many launches of one program at once: they meet every worker of a pool, and fill a backend to its capacity.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use drills::{
    Ending,
    guest::{program::Part, receipt::Receipts},
    sample::LAUNCHES,
};
use futures_util::{StreamExt, stream};
use model::terms::Language;

use super::{context::Context, launch::launch, program::Program};

/// How long a guest waits for the others where the host cannot let it go on.
const FIXED_PAUSE: Duration = Duration::from_millis(300);
/// How many more launches may be made, a few at a time, for those that a full backend turned away.
const SPARE_LAUNCHES: usize = LAUNCHES;

/// What all the launches returned.
#[derive(Default)]
pub struct CrowdReplies {
    pub receipts: Receipts,
    pub text: String,
    /// How many reported to the end of their last part.
    pub answered: u64,
}

pub async fn launch_crowd(context: &Context, language: Language, parts: &[Part], tokens: &[String]) -> CrowdReplies {
    let mut replies = CrowdReplies::default();
    let Some(backend) = &context.backend else { return replies };
    let at_once = context.target.concurrency.unwrap_or(LAUNCHES).min(LAUNCHES);
    // A backend that queues its runs starts no more until one ends, so the wait ends when arrivals stop.
    let quiet = context.launch_time * 4 + Duration::from_millis(250);
    let (arrived, last_arrival, is_open) = (Cell::new(0), Cell::new(Instant::now()), Cell::new(false));
    let one = async |waits: bool| {
        let mut program = Program::new(context, "one of many at once", language, Ending::Exit, 2);
        (program.parts, program.tokens) = (parts.to_vec(), tokens.to_vec());
        program.timing.deadline += context.launch_time * LAUNCHES as u32;
        if waits {
            program.add_pause();
        }
        if !context.resumes_guests {
            program.set_pause_length(FIXED_PAUSE);
        }
        let last = program.sample.iter().chain(parts).last().map(|part| (part.proof.value(), part.calls.len()));
        let wait_for_others = async {
            arrived.update(|count| count + 1);
            last_arrival.set(Instant::now());
            while !is_open.get() && arrived.get() < at_once && last_arrival.get().elapsed() < quiet {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            is_open.set(true);
        };
        let record = launch(context, backend, program, async |_| wait_for_others.await).await;
        record.release(context).await;
        (
            last.and_then(|(proof, index)| record.receipts.get(proof, index)).is_some_and(|report| report.finished),
            record,
        )
    };
    let mut spare = SPARE_LAUNCHES;
    let (mut count, mut width) = (LAUNCHES, at_once);
    while count > 0 {
        let launches = stream::iter(0..count).take_while(|_| std::future::ready(context.halted().is_none()));
        let mut launches = launches.map(|_| one(!is_open.get())).buffer_unordered(width);
        while let Some((is_answered, record)) = launches.next().await {
            replies.answered += u64::from(is_answered);
            replies.receipts.absorb(&record.receipts);
            replies.text += &record.text;
        }
        is_open.set(true);
        count = LAUNCHES.saturating_sub(replies.answered as usize).min(spare);
        (spare, width) = (spare - count, at_once.min(2));
    }
    replies
}
