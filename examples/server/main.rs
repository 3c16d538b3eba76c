//! A small service that is sometimes slow: requests go through a batching queue to a pool of
//! workers, and once in a while a worker reloads the model while it holds the lock that all the
//! others need.
//!
//! It makes its own load. Give it a number of seconds to run for, or stop it with Ctrl-C.
//! `docs/production.md` finds the stall.

use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc as queue, oneshot};
use tracing::{Instrument, Span, info_span, instrument};
use tracing_subscriber::prelude::*;

const CLIENTS: u64 = 8;
const WORKERS: usize = 2;
const MAX_BATCH: usize = 4;
const RELOAD_EVERY: Duration = Duration::from_millis(1500);

static QUEUED: nvtx::Counter<i64> = nvtx::Counter::new("queued").unit("requests");

struct Job {
    input: u64,
    reply: oneshot::Sender<u64>,
    /// The span in which its request waits.
    waiting: Span,
}

struct Model {
    weight: u64,
    loaded: Instant,
}

#[instrument(skip(jobs))]
async fn request(id: u64, jobs: &queue::Sender<Job>) -> Option<u64> {
    let (input, (reply, answer)) = (lookup(id).await, oneshot::channel());
    let waiting = info_span!("wait_batch");
    jobs.send(Job {
        input,
        reply,
        waiting: waiting.clone(),
    })
    .await
    .ok()?;
    answer.instrument(waiting).await.ok()
}

#[instrument]
async fn lookup(id: u64) -> u64 {
    tokio::time::sleep(Duration::from_millis(1 + id % 3)).await;
    id * 31
}

/// Waits a moment after the first job, so that others can join its batch.
async fn gather_batches(mut jobs: queue::Receiver<Job>, batches: mpsc::Sender<Vec<Job>>) {
    while let Some(first) = jobs.recv().await {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let batch = std::iter::once(first)
            .chain(std::iter::from_fn(|| jobs.try_recv().ok()))
            .take(MAX_BATCH)
            .collect();
        QUEUED.sample(jobs.len() as i64);
        if batches.send(batch).is_err() {
            return;
        }
    }
}

fn work(batches: &Mutex<mpsc::Receiver<Vec<Job>>>, model: &RwLock<Model>) -> Option<()> {
    loop {
        let batch = batches.lock().ok()?.recv().ok()?;
        let span = info_span!("batch", size = batch.len()).entered();
        for job in &batch {
            span.follows_from(&job.waiting);
        }
        if nvtx::plain::scope("wait for model", || model.read())
            .ok()?
            .loaded
            .elapsed()
            > RELOAD_EVERY
        {
            reload(&mut *nvtx::plain::scope("wait for model", || model.write()).ok()?);
        }
        let model = nvtx::plain::scope("wait for model", || model.read()).ok()?;
        nvtx::scope!("infer");
        std::thread::sleep(Duration::from_millis(2));
        for job in batch {
            let _ = job.reply.send(job.input * model.weight);
        }
    }
}

/// The cause of the stall.
fn reload(model: &mut Model) {
    if model.loaded.elapsed() > RELOAD_EVERY {
        nvtx::scope!("reload model");
        std::thread::sleep(Duration::from_millis(250));
        *model = Model {
            weight: model.weight + 1,
            loaded: Instant::now(),
        };
    }
}

/// Sends one request after another, and gives how many were answered.
async fn client(number: u64, jobs: queue::Sender<Job>, until: Option<Instant>) -> u64 {
    let mut count = 0;
    while until.is_none_or(|until| Instant::now() < until) {
        let id = count * CLIENTS + number;
        let answer = request(id, &jobs).await;
        count += u64::from(answer.is_some());
        tokio::time::sleep(Duration::from_millis(10 + id % 7)).await;
    }
    count
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::registry()
        .with(nvtx_tracing::layer())
        .init();
    let seconds = std::env::args()
        .nth(1)
        .map(|seconds| seconds.parse())
        .transpose()?;
    let until = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    println!("serving as process {}", std::process::id());

    let ((jobs, queued), (batches, gathered)) = (queue::channel(256), mpsc::channel());
    let shared = Arc::new((
        Mutex::new(gathered),
        RwLock::new(Model {
            weight: 1,
            loaded: Instant::now(),
        }),
    ));
    for number in 0..WORKERS {
        let shared = Arc::clone(&shared);
        std::thread::Builder::new()
            .name(format!("worker {number}"))
            .spawn(move || work(&shared.0, &shared.1))?;
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("server")
        .enable_time()
        .build()?;
    runtime.spawn(gather_batches(queued, batches));
    let clients = (0..CLIENTS).map(|number| runtime.spawn(client(number, jobs.clone(), until)));
    let answered = runtime
        .block_on(futures_util::future::join_all(clients))
        .into_iter()
        .sum::<Result<u64, _>>()?;
    println!("answered {answered} requests");
    Ok(())
}
