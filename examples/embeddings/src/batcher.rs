//! The batching queue. One thread runs the model on whatever requests are waiting.

use crate::model::Model;
use tokio::sync::{mpsc, oneshot};
use tracing::{Span, debug_span, instrument};

const MAX_BATCH: usize = 8;
const MAX_WAITING: usize = 256;

struct Job {
    tokens: Vec<u32>,
    waiting: Span,
    answer: oneshot::Sender<Result<Vec<f32>, String>>,
}

pub struct Queue(mpsc::Sender<Job>);

impl Queue {
    /// Gives the embedding, once a batch has taken these tokens.
    #[instrument(level = "debug", skip_all)]
    pub async fn wait_batch(&self, tokens: Vec<u32>) -> Result<Vec<f32>, String> {
        const STOPPED: &str = "the model's thread has stopped";
        let (answer, answered) = oneshot::channel();
        let job = Job {
            tokens,
            waiting: Span::current(),
            answer,
        };
        self.0.send(job).await.map_err(|_| STOPPED)?;
        answered.await.map_err(|_| STOPPED)?
    }
}

/// Starts the model's thread, which ends when the queue is dropped.
pub fn start(model: Model) -> std::io::Result<Queue> {
    let (sender, mut receiver) = mpsc::channel(MAX_WAITING);
    std::thread::Builder::new()
        .name("batcher".into())
        .spawn(move || {
            let mut jobs = Vec::new();
            while receiver.blocking_recv_many(&mut jobs, MAX_BATCH) > 0 {
                run_batch(&model, std::mem::take(&mut jobs));
            }
        })?;
    Ok(Queue(sender))
}

fn run_batch(model: &Model, jobs: Vec<Job>) {
    let batch = debug_span!("batch", size = jobs.len());
    for job in &jobs {
        batch.follows_from(&job.waiting);
    }
    let texts: Vec<&[u32]> = jobs.iter().map(|job| job.tokens.as_slice()).collect();
    let embeddings = batch.in_scope(|| model.embed(&texts));
    for (row, job) in jobs.into_iter().enumerate() {
        drop(job.waiting);
        // The client may have gone.
        let _ = job.answer.send(match &embeddings {
            Ok(rows) => Ok(rows[row].clone()),
            Err(error) => Err(error.to_string()),
        });
    }
}
